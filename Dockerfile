FROM node:26-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && chmod +x dist/cli/main.js && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
ENV NODE_ENV=production
# At the root, so that `import "shardling"` resolves from any directory.
COPY --from=build /source/package.json /source/LICENSE /node_modules/shardling/
COPY --from=build /source/node_modules /node_modules/shardling/node_modules
COPY --from=build /source/proto /node_modules/shardling/proto
COPY --from=build /source/dist /node_modules/shardling/dist
WORKDIR /app
RUN ln -s /node_modules/shardling/dist/cli/main.js /usr/local/bin/shardling \
  && echo '{ "type": "module" }' > package.json \
  && install -d -o 1000 -g 1000 /app /app/.shardling
COPY examples/bank/entities.ts examples/bank/
# No default store: it would be in the container's own layer. A declared VOLUME would not help, because it is
# empty in each new container, and hides the state in any volume that is mounted at /app.
ENV SHARDLING_STORE=""
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 1000:1000
EXPOSE 7400 7401
CMD ["shardling", "--help"]
