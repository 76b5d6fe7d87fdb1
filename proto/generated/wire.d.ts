import * as $protobuf from "protobufjs/minimal.js";
import Long = require("long");

/** Namespace shardling. */
export namespace shardling {

    /** Namespace v1. */
    namespace v1 {

        /**
         * Properties of a CallRequest.
         * @deprecated Use shardling.v1.CallRequest.$Properties instead.
         */
        interface ICallRequest extends shardling.v1.CallRequest.$Properties {
        }

        /** Represents a CallRequest. */
        class CallRequest {

            /**
             * Constructs a new CallRequest.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.CallRequest.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** CallRequest type. */
            type: string;

            /** CallRequest id. */
            id: string;

            /** CallRequest idAttributes. */
            idAttributes: { [k: string]: string };

            /** CallRequest method. */
            method: string;

            /** CallRequest inputJson. */
            inputJson: string;

            /** CallRequest idempotencyKey. */
            idempotencyKey: string;

            /** CallRequest user. */
            user: string;

            /** CallRequest traceparent. */
            traceparent: string;

            /** CallRequest tracestate. */
            tracestate: string;

            /** CallRequest metadata. */
            metadata: { [k: string]: string };

            /**
             * Encodes the specified CallRequest message. Does not implicitly {@link shardling.v1.CallRequest.verify|verify} messages.
             * @param message CallRequest message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.CallRequest.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a CallRequest message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.CallRequest & shardling.v1.CallRequest.$Shape} CallRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.CallRequest & shardling.v1.CallRequest.$Shape;
        }

        namespace CallRequest {

            /** Properties of a CallRequest. */
            interface $Properties {

                /** CallRequest type */
                type?: (string|null);

                /** CallRequest id */
                id?: (string|null);

                /** CallRequest idAttributes */
                idAttributes?: ({ [k: string]: string }|null);

                /** CallRequest method */
                method?: (string|null);

                /** CallRequest inputJson */
                inputJson?: (string|null);

                /** CallRequest idempotencyKey */
                idempotencyKey?: (string|null);

                /** CallRequest user */
                user?: (string|null);

                /** CallRequest traceparent */
                traceparent?: (string|null);

                /** CallRequest tracestate */
                tracestate?: (string|null);

                /** CallRequest metadata */
                metadata?: ({ [k: string]: string }|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a CallRequest. */
            type $Shape = shardling.v1.CallRequest.$Properties;
        }

        /**
         * Properties of a RunTransactionRequest.
         * @deprecated Use shardling.v1.RunTransactionRequest.$Properties instead.
         */
        interface IRunTransactionRequest extends shardling.v1.RunTransactionRequest.$Properties {
        }

        /** Represents a RunTransactionRequest. */
        class RunTransactionRequest {

            /**
             * Constructs a new RunTransactionRequest.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.RunTransactionRequest.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** RunTransactionRequest name. */
            name: string;

            /** RunTransactionRequest inputJson. */
            inputJson: string;

            /** RunTransactionRequest idempotencyKey. */
            idempotencyKey: string;

            /** RunTransactionRequest user. */
            user: string;

            /** RunTransactionRequest traceparent. */
            traceparent: string;

            /** RunTransactionRequest tracestate. */
            tracestate: string;

            /** RunTransactionRequest metadata. */
            metadata: { [k: string]: string };

            /**
             * Encodes the specified RunTransactionRequest message. Does not implicitly {@link shardling.v1.RunTransactionRequest.verify|verify} messages.
             * @param message RunTransactionRequest message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.RunTransactionRequest.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a RunTransactionRequest message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.RunTransactionRequest & shardling.v1.RunTransactionRequest.$Shape} RunTransactionRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.RunTransactionRequest & shardling.v1.RunTransactionRequest.$Shape;
        }

        namespace RunTransactionRequest {

            /** Properties of a RunTransactionRequest. */
            interface $Properties {

                /** RunTransactionRequest name */
                name?: (string|null);

                /** RunTransactionRequest inputJson */
                inputJson?: (string|null);

                /** RunTransactionRequest idempotencyKey */
                idempotencyKey?: (string|null);

                /** RunTransactionRequest user */
                user?: (string|null);

                /** RunTransactionRequest traceparent */
                traceparent?: (string|null);

                /** RunTransactionRequest tracestate */
                tracestate?: (string|null);

                /** RunTransactionRequest metadata */
                metadata?: ({ [k: string]: string }|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a RunTransactionRequest. */
            type $Shape = shardling.v1.RunTransactionRequest.$Properties;
        }

        /**
         * Properties of a CallResponse.
         * @deprecated Use shardling.v1.CallResponse.$Properties instead.
         */
        interface ICallResponse extends shardling.v1.CallResponse.$Properties {
        }

        /** Represents a CallResponse. */
        class CallResponse {

            /**
             * Constructs a new CallResponse.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.CallResponse.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** CallResponse replyJson. */
            replyJson: string;

            /**
             * Encodes the specified CallResponse message. Does not implicitly {@link shardling.v1.CallResponse.verify|verify} messages.
             * @param message CallResponse message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.CallResponse.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a CallResponse message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.CallResponse & shardling.v1.CallResponse.$Shape} CallResponse
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.CallResponse & shardling.v1.CallResponse.$Shape;
        }

        namespace CallResponse {

            /** Properties of a CallResponse. */
            interface $Properties {

                /** CallResponse replyJson */
                replyJson?: (string|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a CallResponse. */
            type $Shape = shardling.v1.CallResponse.$Properties;
        }

        /**
         * Properties of a WorkflowRequest.
         * @deprecated Use shardling.v1.WorkflowRequest.$Properties instead.
         */
        interface IWorkflowRequest extends shardling.v1.WorkflowRequest.$Properties {
        }

        /** Represents a WorkflowRequest. */
        class WorkflowRequest {

            /**
             * Constructs a new WorkflowRequest.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.WorkflowRequest.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** WorkflowRequest workflow. */
            workflow: string;

            /** WorkflowRequest id. */
            id: string;

            /** WorkflowRequest inputJson. */
            inputJson: string;

            /** WorkflowRequest signal. */
            signal: string;

            /** WorkflowRequest force. */
            force: boolean;

            /** WorkflowRequest status. */
            status: string;

            /** WorkflowRequest limit. */
            limit: number;

            /** WorkflowRequest cursor. */
            cursor: string;

            /** WorkflowRequest idempotencyKey. */
            idempotencyKey: string;

            /** WorkflowRequest user. */
            user: string;

            /** WorkflowRequest traceparent. */
            traceparent: string;

            /** WorkflowRequest tracestate. */
            tracestate: string;

            /** WorkflowRequest metadata. */
            metadata: { [k: string]: string };

            /**
             * Encodes the specified WorkflowRequest message. Does not implicitly {@link shardling.v1.WorkflowRequest.verify|verify} messages.
             * @param message WorkflowRequest message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.WorkflowRequest.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a WorkflowRequest message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.WorkflowRequest & shardling.v1.WorkflowRequest.$Shape} WorkflowRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.WorkflowRequest & shardling.v1.WorkflowRequest.$Shape;
        }

        namespace WorkflowRequest {

            /** Properties of a WorkflowRequest. */
            interface $Properties {

                /** WorkflowRequest workflow */
                workflow?: (string|null);

                /** WorkflowRequest id */
                id?: (string|null);

                /** WorkflowRequest inputJson */
                inputJson?: (string|null);

                /** WorkflowRequest signal */
                signal?: (string|null);

                /** WorkflowRequest force */
                force?: (boolean|null);

                /** WorkflowRequest status */
                status?: (string|null);

                /** WorkflowRequest limit */
                limit?: (number|null);

                /** WorkflowRequest cursor */
                cursor?: (string|null);

                /** WorkflowRequest idempotencyKey */
                idempotencyKey?: (string|null);

                /** WorkflowRequest user */
                user?: (string|null);

                /** WorkflowRequest traceparent */
                traceparent?: (string|null);

                /** WorkflowRequest tracestate */
                tracestate?: (string|null);

                /** WorkflowRequest metadata */
                metadata?: ({ [k: string]: string }|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a WorkflowRequest. */
            type $Shape = shardling.v1.WorkflowRequest.$Properties;
        }

        /**
         * Properties of an OperateRequest.
         * @deprecated Use shardling.v1.OperateRequest.$Properties instead.
         */
        interface IOperateRequest extends shardling.v1.OperateRequest.$Properties {
        }

        /** Represents an OperateRequest. */
        class OperateRequest {

            /**
             * Constructs a new OperateRequest.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.OperateRequest.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** OperateRequest operation. */
            operation: string;

            /** OperateRequest inputJson. */
            inputJson: string;

            /**
             * Encodes the specified OperateRequest message. Does not implicitly {@link shardling.v1.OperateRequest.verify|verify} messages.
             * @param message OperateRequest message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.OperateRequest.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes an OperateRequest message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.OperateRequest & shardling.v1.OperateRequest.$Shape} OperateRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.OperateRequest & shardling.v1.OperateRequest.$Shape;
        }

        namespace OperateRequest {

            /** Properties of an OperateRequest. */
            interface $Properties {

                /** OperateRequest operation */
                operation?: (string|null);

                /** OperateRequest inputJson */
                inputJson?: (string|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of an OperateRequest. */
            type $Shape = shardling.v1.OperateRequest.$Properties;
        }

        /**
         * Properties of an OperateResponse.
         * @deprecated Use shardling.v1.OperateResponse.$Properties instead.
         */
        interface IOperateResponse extends shardling.v1.OperateResponse.$Properties {
        }

        /** Represents an OperateResponse. */
        class OperateResponse {

            /**
             * Constructs a new OperateResponse.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.OperateResponse.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** OperateResponse resultJson. */
            resultJson: string;

            /**
             * Encodes the specified OperateResponse message. Does not implicitly {@link shardling.v1.OperateResponse.verify|verify} messages.
             * @param message OperateResponse message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.OperateResponse.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes an OperateResponse message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.OperateResponse & shardling.v1.OperateResponse.$Shape} OperateResponse
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.OperateResponse & shardling.v1.OperateResponse.$Shape;
        }

        namespace OperateResponse {

            /** Properties of an OperateResponse. */
            interface $Properties {

                /** OperateResponse resultJson */
                resultJson?: (string|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of an OperateResponse. */
            type $Shape = shardling.v1.OperateResponse.$Properties;
        }

        /**
         * Properties of a Frame.
         * @deprecated Use shardling.v1.Frame.$Properties instead.
         */
        interface IFrame extends shardling.v1.Frame.$Properties {
        }

        /** Represents a Frame. */
        class Frame {

            /**
             * Constructs a new Frame.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.Frame.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** Frame calls. */
            calls?: (shardling.v1.Calls.$Properties|null);

            /** Frame replies. */
            replies?: (shardling.v1.Replies.$Properties|null);

            /** Frame ping. */
            ping: boolean;

            /** Frame goodbye. */
            goodbye: boolean;

            /** Frame wantTable. */
            wantTable: boolean;

            /** Frame tableJson. */
            tableJson: string;

            /** Frame zone. */
            zone: string;

            /**
             * Encodes the specified Frame message. Does not implicitly {@link shardling.v1.Frame.verify|verify} messages.
             * @param message Frame message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.Frame.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a Frame message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.Frame & shardling.v1.Frame.$Shape} Frame
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.Frame & shardling.v1.Frame.$Shape;
        }

        namespace Frame {

            /** Properties of a Frame. */
            interface $Properties {

                /** Frame calls */
                calls?: (shardling.v1.Calls.$Properties|null);

                /** Frame replies */
                replies?: (shardling.v1.Replies.$Properties|null);

                /** Frame ping */
                ping?: (boolean|null);

                /** Frame goodbye */
                goodbye?: (boolean|null);

                /** Frame wantTable */
                wantTable?: (boolean|null);

                /** Frame tableJson */
                tableJson?: (string|null);

                /** Frame zone */
                zone?: (string|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a Frame. */
            type $Shape = shardling.v1.Frame.$Properties;
        }

        /**
         * Properties of a Calls.
         * @deprecated Use shardling.v1.Calls.$Properties instead.
         */
        interface ICalls extends shardling.v1.Calls.$Properties {
        }

        /** Represents a Calls. */
        class Calls {

            /**
             * Constructs a new Calls.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.Calls.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** Calls kinds. */
            kinds: shardling.v1.CallKind.$Properties[];

            /** Calls kind. */
            kind: number[];

            /** Calls tag. */
            tag: number[];

            /** Calls id. */
            id: string[];

            /** Calls input. */
            input: string[];

            /** Calls timeoutMs. */
            timeoutMs: number[];

            /** Calls sequence. */
            sequence: number[];

            /** Calls mark. */
            mark: number[];

            /** Calls writeAgeMs. */
            writeAgeMs: number[];

            /** Calls idempotencyKey. */
            idempotencyKey: string[];

            /**
             * Encodes the specified Calls message. Does not implicitly {@link shardling.v1.Calls.verify|verify} messages.
             * @param message Calls message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.Calls.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a Calls message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.Calls & shardling.v1.Calls.$Shape} Calls
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.Calls & shardling.v1.Calls.$Shape;
        }

        namespace Calls {

            /** Properties of a Calls. */
            interface $Properties {

                /** Calls kinds */
                kinds?: (shardling.v1.CallKind.$Properties[]|null);

                /** Calls kind */
                kind?: (number[]|null);

                /** Calls tag */
                tag?: (number[]|null);

                /** Calls id */
                id?: (string[]|null);

                /** Calls input */
                input?: (string[]|null);

                /** Calls timeoutMs */
                timeoutMs?: (number[]|null);

                /** Calls sequence */
                sequence?: (number[]|null);

                /** Calls mark */
                mark?: (number[]|null);

                /** Calls writeAgeMs */
                writeAgeMs?: (number[]|null);

                /** Calls idempotencyKey */
                idempotencyKey?: (string[]|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a Calls. */
            type $Shape = shardling.v1.Calls.$Properties;
        }

        /**
         * Properties of a CallKind.
         * @deprecated Use shardling.v1.CallKind.$Properties instead.
         */
        interface ICallKind extends shardling.v1.CallKind.$Properties {
        }

        /** Represents a CallKind. */
        class CallKind {

            /**
             * Constructs a new CallKind.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.CallKind.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** CallKind type. */
            type: string;

            /** CallKind composite. */
            composite: boolean;

            /** CallKind method. */
            method: string;

            /** CallKind caller. */
            caller: string;

            /** CallKind resent. */
            resent: boolean;

            /** CallKind after. */
            after: number;

            /** CallKind depth. */
            depth: number;

            /** CallKind since. */
            since: string;

            /** CallKind user. */
            user: string;

            /** CallKind traceparent. */
            traceparent: string;

            /** CallKind direct. */
            direct: boolean;

            /** CallKind metadata. */
            metadata: string;

            /** CallKind origin. */
            origin: string;

            /**
             * Encodes the specified CallKind message. Does not implicitly {@link shardling.v1.CallKind.verify|verify} messages.
             * @param message CallKind message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.CallKind.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a CallKind message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.CallKind & shardling.v1.CallKind.$Shape} CallKind
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.CallKind & shardling.v1.CallKind.$Shape;
        }

        namespace CallKind {

            /** Properties of a CallKind. */
            interface $Properties {

                /** CallKind type */
                type?: (string|null);

                /** CallKind composite */
                composite?: (boolean|null);

                /** CallKind method */
                method?: (string|null);

                /** CallKind caller */
                caller?: (string|null);

                /** CallKind resent */
                resent?: (boolean|null);

                /** CallKind after */
                after?: (number|null);

                /** CallKind depth */
                depth?: (number|null);

                /** CallKind since */
                since?: (string|null);

                /** CallKind user */
                user?: (string|null);

                /** CallKind traceparent */
                traceparent?: (string|null);

                /** CallKind direct */
                direct?: (boolean|null);

                /** CallKind metadata */
                metadata?: (string|null);

                /** CallKind origin */
                origin?: (string|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a CallKind. */
            type $Shape = shardling.v1.CallKind.$Properties;
        }

        /**
         * Properties of a Replies.
         * @deprecated Use shardling.v1.Replies.$Properties instead.
         */
        interface IReplies extends shardling.v1.Replies.$Properties {
        }

        /** Represents a Replies. */
        class Replies {

            /**
             * Constructs a new Replies.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.Replies.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** Replies kinds. */
            kinds: shardling.v1.ReplyKind.$Properties[];

            /** Replies kind. */
            kind: number[];

            /** Replies tag. */
            tag: number[];

            /** Replies payload. */
            payload: string[];

            /**
             * Encodes the specified Replies message. Does not implicitly {@link shardling.v1.Replies.verify|verify} messages.
             * @param message Replies message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.Replies.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a Replies message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.Replies & shardling.v1.Replies.$Shape} Replies
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.Replies & shardling.v1.Replies.$Shape;
        }

        namespace Replies {

            /** Properties of a Replies. */
            interface $Properties {

                /** Replies kinds */
                kinds?: (shardling.v1.ReplyKind.$Properties[]|null);

                /** Replies kind */
                kind?: (number[]|null);

                /** Replies tag */
                tag?: (number[]|null);

                /** Replies payload */
                payload?: (string[]|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a Replies. */
            type $Shape = shardling.v1.Replies.$Properties;
        }

        /**
         * Properties of a ReplyKind.
         * @deprecated Use shardling.v1.ReplyKind.$Properties instead.
         */
        interface IReplyKind extends shardling.v1.ReplyKind.$Properties {
        }

        /** Represents a ReplyKind. */
        class ReplyKind {

            /**
             * Constructs a new ReplyKind.
             * @param [properties] Properties to set
             */
            constructor(properties?: shardling.v1.ReplyKind.$Properties);

            /** Unknown fields preserved while decoding when enabled */
            $unknowns?: Uint8Array[];

            /** ReplyKind status. */
            status: shardling.v1.Status;

            /** ReplyKind tableVersion. */
            tableVersion: number;

            /** ReplyKind isQuery. */
            isQuery: boolean;

            /** ReplyKind ttlMs. */
            ttlMs: number;

            /** ReplyKind staleMs. */
            staleMs: number;

            /** ReplyKind ageMs. */
            ageMs: number;

            /**
             * Encodes the specified ReplyKind message. Does not implicitly {@link shardling.v1.ReplyKind.verify|verify} messages.
             * @param message ReplyKind message or plain object to encode
             * @param [writer] Writer to encode to
             * @returns Writer
             */
            static encode(message: shardling.v1.ReplyKind.$Properties, writer?: $protobuf.Writer): $protobuf.Writer;

            /**
             * Decodes a ReplyKind message from the specified reader or buffer.
             * @param reader Reader or buffer to decode from
             * @param [length] Message length if known beforehand
             * @returns {shardling.v1.ReplyKind & shardling.v1.ReplyKind.$Shape} ReplyKind
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            static decode(reader: ($protobuf.Reader|Uint8Array), length?: number): shardling.v1.ReplyKind & shardling.v1.ReplyKind.$Shape;
        }

        namespace ReplyKind {

            /** Properties of a ReplyKind. */
            interface $Properties {

                /** ReplyKind status */
                status?: (shardling.v1.Status|null);

                /** ReplyKind tableVersion */
                tableVersion?: (number|null);

                /** ReplyKind isQuery */
                isQuery?: (boolean|null);

                /** ReplyKind ttlMs */
                ttlMs?: (number|null);

                /** ReplyKind staleMs */
                staleMs?: (number|null);

                /** ReplyKind ageMs */
                ageMs?: (number|null);

                /** Unknown fields preserved while decoding when enabled */
                $unknowns?: Uint8Array[];
            }

            /** Shape of a ReplyKind. */
            type $Shape = shardling.v1.ReplyKind.$Properties;
        }

        /** Status enum. */
        enum Status {

            /** STATUS_OK value */
            STATUS_OK = 0,

            /** STATUS_FAILED value */
            STATUS_FAILED = 1,

            /** STATUS_REFUSED value */
            STATUS_REFUSED = 2,

            /** STATUS_RETRY value */
            STATUS_RETRY = 3,

            /** STATUS_LOST value */
            STATUS_LOST = 4
        }
    }
}
