import { createRequire } from "node:module";
import { join } from "node:path";
import type { Server } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { protoPath as healthProtoPath } from "grpc-health-check";
import protobuf from "protobufjs";
import descriptor from "protobufjs/ext/descriptor.js";

const PROTO_PATH = join(
  createRequire(import.meta.url).resolve("#wire"),
  "../../shardling/v1/shardling.proto",
);

/** protobufjs names a map's entry type differently from protoc, and other languages' libraries accept only protoc's name. */
function renameMapEntryTypes(message: descriptor.IDescriptorProto): void {
  for (const entry of message.nestedType ?? []) {
    if (!entry.options?.mapEntry) continue;
    const field = message.field!.find(({ typeName }) => typeName === entry.name)!;
    const pascalCaseName = field.name!.replace(/(?:^|_)(.)/g, (_match, letter: string) =>
      letter.toUpperCase(),
    );
    field.typeName = entry.name = `${pascalCaseName}Entry`;
  }
}

export function addReflection(server: Server, serviceNames: string[]): void {
  const root = new protobuf.Root().loadSync([PROTO_PATH, healthProtoPath], { keepCase: true });
  const fileDescriptorProtos = root.toDescriptor("proto3").file.map((file) => {
    file.messageType?.forEach(renameMapEntryTypes);
    return Buffer.from(descriptor.FileDescriptorProto.encode(file).finish());
  });
  const services = [...serviceNames, "grpc.health.v1.Health"];
  new ReflectionService({ all: { fileDescriptorProtos } as never }, { services }).addToServer(server);
}
