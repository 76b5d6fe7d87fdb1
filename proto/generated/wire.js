/*eslint-disable block-scoped-var, id-length, no-control-regex, no-magic-numbers, no-mixed-operators, no-prototype-builtins, no-redeclare, no-shadow, no-var, sort-vars, default-case, jsdoc/require-param*/
import $protobuf from "protobufjs/minimal.js";

// Common aliases
const $Reader = $protobuf.Reader, $Writer = $protobuf.Writer, $util = $protobuf.util;
const $Object = $util.global.Object, $undefined = $util.global.undefined, $Error = $util.global.Error, $RangeError = $util.global.RangeError;

// Exported root namespace
const $root = $protobuf.roots["shardling"] || ($protobuf.roots["shardling"] = {});

export const shardling = $root.shardling = (() => {

    /**
     * Namespace shardling.
     * @exports shardling
     * @namespace
     */
    const shardling = {};

    shardling.v1 = (function() {

        /**
         * Namespace v1.
         * @memberof shardling
         * @namespace
         */
        const v1 = {};

        v1.CallRequest = (function() {

            /**
             * Properties of a CallRequest.
             * @typedef {Object} shardling.v1.CallRequest.$Properties
             * @property {string|null} [type] CallRequest type
             * @property {string|null} [id] CallRequest id
             * @property {Object.<string,string>|null} [idAttributes] CallRequest idAttributes
             * @property {string|null} [method] CallRequest method
             * @property {string|null} [inputJson] CallRequest inputJson
             * @property {string|null} [idempotencyKey] CallRequest idempotencyKey
             * @property {string|null} [user] CallRequest user
             * @property {string|null} [traceparent] CallRequest traceparent
             * @property {string|null} [tracestate] CallRequest tracestate
             * @property {Object.<string,string>|null} [metadata] CallRequest metadata
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a CallRequest.
             * @memberof shardling.v1
             * @interface ICallRequest
             * @augments shardling.v1.CallRequest.$Properties
             * @deprecated Use shardling.v1.CallRequest.$Properties instead.
             */

            /**
             * Shape of a CallRequest.
             * @typedef {shardling.v1.CallRequest.$Properties} shardling.v1.CallRequest.$Shape
             */

            /**
             * Constructs a new CallRequest.
             * @memberof shardling.v1
             * @classdesc Represents a CallRequest.
             * @constructor
             * @param {shardling.v1.CallRequest.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const CallRequest = function (properties) {
                this.idAttributes = {};
                this.metadata = {};
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * CallRequest type.
             * @member {string} type
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.type = "";

            /**
             * CallRequest id.
             * @member {string} id
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.id = "";

            /**
             * CallRequest idAttributes.
             * @member {Object.<string,string>} idAttributes
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.idAttributes = $util.emptyObject;

            /**
             * CallRequest method.
             * @member {string} method
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.method = "";

            /**
             * CallRequest inputJson.
             * @member {string} inputJson
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.inputJson = "";

            /**
             * CallRequest idempotencyKey.
             * @member {string} idempotencyKey
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.idempotencyKey = "";

            /**
             * CallRequest user.
             * @member {string} user
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.user = "";

            /**
             * CallRequest traceparent.
             * @member {string} traceparent
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.traceparent = "";

            /**
             * CallRequest tracestate.
             * @member {string} tracestate
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.tracestate = "";

            /**
             * CallRequest metadata.
             * @member {Object.<string,string>} metadata
             * @memberof shardling.v1.CallRequest
             * @instance
             */
            CallRequest.prototype.metadata = $util.emptyObject;

            /**
             * Encodes the specified CallRequest message. Does not implicitly {@link shardling.v1.CallRequest.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.CallRequest
             * @static
             * @param {shardling.v1.CallRequest.$Properties} message CallRequest message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            CallRequest.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.type != null && $Object.hasOwnProperty.call(message, "type") && message.type !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.type);
                if (message.id != null && $Object.hasOwnProperty.call(message, "id") && message.id !== "")
                    writer.uint32(/* id 2, wireType 2 =*/18).string(message.id);
                if (message.idAttributes != null && $Object.hasOwnProperty.call(message, "idAttributes"))
                    for (let keys = $Object.keys(message.idAttributes), i = 0; i < keys.length; ++i)
                        writer.uint32(/* id 3, wireType 2 =*/26).fork().uint32(/* id 1, wireType 2 =*/10).string(keys[i]).uint32(/* id 2, wireType 2 =*/18).string(message.idAttributes[keys[i]]).ldelim();
                if (message.method != null && $Object.hasOwnProperty.call(message, "method") && message.method !== "")
                    writer.uint32(/* id 4, wireType 2 =*/34).string(message.method);
                if (message.inputJson != null && $Object.hasOwnProperty.call(message, "inputJson") && message.inputJson !== "")
                    writer.uint32(/* id 5, wireType 2 =*/42).string(message.inputJson);
                if (message.idempotencyKey != null && $Object.hasOwnProperty.call(message, "idempotencyKey") && message.idempotencyKey !== "")
                    writer.uint32(/* id 6, wireType 2 =*/50).string(message.idempotencyKey);
                if (message.user != null && $Object.hasOwnProperty.call(message, "user") && message.user !== "")
                    writer.uint32(/* id 7, wireType 2 =*/58).string(message.user);
                if (message.traceparent != null && $Object.hasOwnProperty.call(message, "traceparent") && message.traceparent !== "")
                    writer.uint32(/* id 8, wireType 2 =*/66).string(message.traceparent);
                if (message.tracestate != null && $Object.hasOwnProperty.call(message, "tracestate") && message.tracestate !== "")
                    writer.uint32(/* id 9, wireType 2 =*/74).string(message.tracestate);
                if (message.metadata != null && $Object.hasOwnProperty.call(message, "metadata"))
                    for (let keys = $Object.keys(message.metadata), i = 0; i < keys.length; ++i)
                        writer.uint32(/* id 10, wireType 2 =*/82).fork().uint32(/* id 1, wireType 2 =*/10).string(keys[i]).uint32(/* id 2, wireType 2 =*/18).string(message.metadata[keys[i]]).ldelim();
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a CallRequest message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.CallRequest
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.CallRequest & shardling.v1.CallRequest.$Shape} CallRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            CallRequest.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, key, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.CallRequest();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.type = value;
                            else
                                delete message.type;
                            continue;
                        }
                    case 2: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.id = value;
                            else
                                delete message.id;
                            continue;
                        }
                    case 3: {
                            if (wireType !== 2)
                                break;
                            if (message.idAttributes === $util.emptyObject)
                                message.idAttributes = {};
                            let end2 = reader.size() + reader.pos;
                            if (end2 > reader.len)
                                throw $RangeError("index out of range");
                            reader.len = end2;
                            key = "";
                            value = "";
                            while (reader.pos < end2) {
                                let tag2 = reader.tag();
                                wireType = tag2 & 7;
                                switch (tag2 >>>= 3) {
                                case 1:
                                    if (wireType !== 2)
                                        break;
                                    key = reader.stringVerify();
                                    continue;
                                case 2:
                                    if (wireType !== 2)
                                        break;
                                    value = reader.stringVerify();
                                    continue;
                                }
                                reader.skipType(wireType, _depth, tag2);
                            }
                            if (reader.pos !== end2)
                                throw $RangeError("index out of range");
                            reader.len = end;
                            if (key === "__proto__")
                                $util.makeProp(message.idAttributes, key);
                            message.idAttributes[key] = value;
                            continue;
                        }
                    case 4: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.method = value;
                            else
                                delete message.method;
                            continue;
                        }
                    case 5: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.inputJson = value;
                            else
                                delete message.inputJson;
                            continue;
                        }
                    case 6: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.idempotencyKey = value;
                            else
                                delete message.idempotencyKey;
                            continue;
                        }
                    case 7: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.user = value;
                            else
                                delete message.user;
                            continue;
                        }
                    case 8: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.traceparent = value;
                            else
                                delete message.traceparent;
                            continue;
                        }
                    case 9: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.tracestate = value;
                            else
                                delete message.tracestate;
                            continue;
                        }
                    case 10: {
                            if (wireType !== 2)
                                break;
                            if (message.metadata === $util.emptyObject)
                                message.metadata = {};
                            let end2 = reader.size() + reader.pos;
                            if (end2 > reader.len)
                                throw $RangeError("index out of range");
                            reader.len = end2;
                            key = "";
                            value = "";
                            while (reader.pos < end2) {
                                let tag2 = reader.tag();
                                wireType = tag2 & 7;
                                switch (tag2 >>>= 3) {
                                case 1:
                                    if (wireType !== 2)
                                        break;
                                    key = reader.stringVerify();
                                    continue;
                                case 2:
                                    if (wireType !== 2)
                                        break;
                                    value = reader.stringVerify();
                                    continue;
                                }
                                reader.skipType(wireType, _depth, tag2);
                            }
                            if (reader.pos !== end2)
                                throw $RangeError("index out of range");
                            reader.len = end;
                            if (key === "__proto__")
                                $util.makeProp(message.metadata, key);
                            message.metadata[key] = value;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return CallRequest;
        })();

        v1.RunTransactionRequest = (function() {

            /**
             * Properties of a RunTransactionRequest.
             * @typedef {Object} shardling.v1.RunTransactionRequest.$Properties
             * @property {string|null} [name] RunTransactionRequest name
             * @property {string|null} [inputJson] RunTransactionRequest inputJson
             * @property {string|null} [idempotencyKey] RunTransactionRequest idempotencyKey
             * @property {string|null} [user] RunTransactionRequest user
             * @property {string|null} [traceparent] RunTransactionRequest traceparent
             * @property {string|null} [tracestate] RunTransactionRequest tracestate
             * @property {Object.<string,string>|null} [metadata] RunTransactionRequest metadata
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a RunTransactionRequest.
             * @memberof shardling.v1
             * @interface IRunTransactionRequest
             * @augments shardling.v1.RunTransactionRequest.$Properties
             * @deprecated Use shardling.v1.RunTransactionRequest.$Properties instead.
             */

            /**
             * Shape of a RunTransactionRequest.
             * @typedef {shardling.v1.RunTransactionRequest.$Properties} shardling.v1.RunTransactionRequest.$Shape
             */

            /**
             * Constructs a new RunTransactionRequest.
             * @memberof shardling.v1
             * @classdesc Represents a RunTransactionRequest.
             * @constructor
             * @param {shardling.v1.RunTransactionRequest.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const RunTransactionRequest = function (properties) {
                this.metadata = {};
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * RunTransactionRequest name.
             * @member {string} name
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.name = "";

            /**
             * RunTransactionRequest inputJson.
             * @member {string} inputJson
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.inputJson = "";

            /**
             * RunTransactionRequest idempotencyKey.
             * @member {string} idempotencyKey
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.idempotencyKey = "";

            /**
             * RunTransactionRequest user.
             * @member {string} user
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.user = "";

            /**
             * RunTransactionRequest traceparent.
             * @member {string} traceparent
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.traceparent = "";

            /**
             * RunTransactionRequest tracestate.
             * @member {string} tracestate
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.tracestate = "";

            /**
             * RunTransactionRequest metadata.
             * @member {Object.<string,string>} metadata
             * @memberof shardling.v1.RunTransactionRequest
             * @instance
             */
            RunTransactionRequest.prototype.metadata = $util.emptyObject;

            /**
             * Encodes the specified RunTransactionRequest message. Does not implicitly {@link shardling.v1.RunTransactionRequest.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.RunTransactionRequest
             * @static
             * @param {shardling.v1.RunTransactionRequest.$Properties} message RunTransactionRequest message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            RunTransactionRequest.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.name != null && $Object.hasOwnProperty.call(message, "name") && message.name !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.name);
                if (message.inputJson != null && $Object.hasOwnProperty.call(message, "inputJson") && message.inputJson !== "")
                    writer.uint32(/* id 2, wireType 2 =*/18).string(message.inputJson);
                if (message.idempotencyKey != null && $Object.hasOwnProperty.call(message, "idempotencyKey") && message.idempotencyKey !== "")
                    writer.uint32(/* id 3, wireType 2 =*/26).string(message.idempotencyKey);
                if (message.user != null && $Object.hasOwnProperty.call(message, "user") && message.user !== "")
                    writer.uint32(/* id 4, wireType 2 =*/34).string(message.user);
                if (message.traceparent != null && $Object.hasOwnProperty.call(message, "traceparent") && message.traceparent !== "")
                    writer.uint32(/* id 5, wireType 2 =*/42).string(message.traceparent);
                if (message.tracestate != null && $Object.hasOwnProperty.call(message, "tracestate") && message.tracestate !== "")
                    writer.uint32(/* id 6, wireType 2 =*/50).string(message.tracestate);
                if (message.metadata != null && $Object.hasOwnProperty.call(message, "metadata"))
                    for (let keys = $Object.keys(message.metadata), i = 0; i < keys.length; ++i)
                        writer.uint32(/* id 7, wireType 2 =*/58).fork().uint32(/* id 1, wireType 2 =*/10).string(keys[i]).uint32(/* id 2, wireType 2 =*/18).string(message.metadata[keys[i]]).ldelim();
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a RunTransactionRequest message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.RunTransactionRequest
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.RunTransactionRequest & shardling.v1.RunTransactionRequest.$Shape} RunTransactionRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            RunTransactionRequest.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, key, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.RunTransactionRequest();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.name = value;
                            else
                                delete message.name;
                            continue;
                        }
                    case 2: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.inputJson = value;
                            else
                                delete message.inputJson;
                            continue;
                        }
                    case 3: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.idempotencyKey = value;
                            else
                                delete message.idempotencyKey;
                            continue;
                        }
                    case 4: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.user = value;
                            else
                                delete message.user;
                            continue;
                        }
                    case 5: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.traceparent = value;
                            else
                                delete message.traceparent;
                            continue;
                        }
                    case 6: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.tracestate = value;
                            else
                                delete message.tracestate;
                            continue;
                        }
                    case 7: {
                            if (wireType !== 2)
                                break;
                            if (message.metadata === $util.emptyObject)
                                message.metadata = {};
                            let end2 = reader.size() + reader.pos;
                            if (end2 > reader.len)
                                throw $RangeError("index out of range");
                            reader.len = end2;
                            key = "";
                            value = "";
                            while (reader.pos < end2) {
                                let tag2 = reader.tag();
                                wireType = tag2 & 7;
                                switch (tag2 >>>= 3) {
                                case 1:
                                    if (wireType !== 2)
                                        break;
                                    key = reader.stringVerify();
                                    continue;
                                case 2:
                                    if (wireType !== 2)
                                        break;
                                    value = reader.stringVerify();
                                    continue;
                                }
                                reader.skipType(wireType, _depth, tag2);
                            }
                            if (reader.pos !== end2)
                                throw $RangeError("index out of range");
                            reader.len = end;
                            if (key === "__proto__")
                                $util.makeProp(message.metadata, key);
                            message.metadata[key] = value;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return RunTransactionRequest;
        })();

        v1.CallResponse = (function() {

            /**
             * Properties of a CallResponse.
             * @typedef {Object} shardling.v1.CallResponse.$Properties
             * @property {string|null} [replyJson] CallResponse replyJson
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a CallResponse.
             * @memberof shardling.v1
             * @interface ICallResponse
             * @augments shardling.v1.CallResponse.$Properties
             * @deprecated Use shardling.v1.CallResponse.$Properties instead.
             */

            /**
             * Shape of a CallResponse.
             * @typedef {shardling.v1.CallResponse.$Properties} shardling.v1.CallResponse.$Shape
             */

            /**
             * Constructs a new CallResponse.
             * @memberof shardling.v1
             * @classdesc Represents a CallResponse.
             * @constructor
             * @param {shardling.v1.CallResponse.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const CallResponse = function (properties) {
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * CallResponse replyJson.
             * @member {string} replyJson
             * @memberof shardling.v1.CallResponse
             * @instance
             */
            CallResponse.prototype.replyJson = "";

            /**
             * Encodes the specified CallResponse message. Does not implicitly {@link shardling.v1.CallResponse.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.CallResponse
             * @static
             * @param {shardling.v1.CallResponse.$Properties} message CallResponse message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            CallResponse.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.replyJson != null && $Object.hasOwnProperty.call(message, "replyJson") && message.replyJson !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.replyJson);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a CallResponse message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.CallResponse
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.CallResponse & shardling.v1.CallResponse.$Shape} CallResponse
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            CallResponse.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.CallResponse();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.replyJson = value;
                            else
                                delete message.replyJson;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return CallResponse;
        })();

        v1.WorkflowRequest = (function() {

            /**
             * Properties of a WorkflowRequest.
             * @typedef {Object} shardling.v1.WorkflowRequest.$Properties
             * @property {string|null} [workflow] WorkflowRequest workflow
             * @property {string|null} [id] WorkflowRequest id
             * @property {string|null} [inputJson] WorkflowRequest inputJson
             * @property {string|null} [signal] WorkflowRequest signal
             * @property {boolean|null} [force] WorkflowRequest force
             * @property {string|null} [status] WorkflowRequest status
             * @property {number|null} [limit] WorkflowRequest limit
             * @property {string|null} [cursor] WorkflowRequest cursor
             * @property {string|null} [idempotencyKey] WorkflowRequest idempotencyKey
             * @property {string|null} [user] WorkflowRequest user
             * @property {string|null} [traceparent] WorkflowRequest traceparent
             * @property {string|null} [tracestate] WorkflowRequest tracestate
             * @property {Object.<string,string>|null} [metadata] WorkflowRequest metadata
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a WorkflowRequest.
             * @memberof shardling.v1
             * @interface IWorkflowRequest
             * @augments shardling.v1.WorkflowRequest.$Properties
             * @deprecated Use shardling.v1.WorkflowRequest.$Properties instead.
             */

            /**
             * Shape of a WorkflowRequest.
             * @typedef {shardling.v1.WorkflowRequest.$Properties} shardling.v1.WorkflowRequest.$Shape
             */

            /**
             * Constructs a new WorkflowRequest.
             * @memberof shardling.v1
             * @classdesc Represents a WorkflowRequest.
             * @constructor
             * @param {shardling.v1.WorkflowRequest.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const WorkflowRequest = function (properties) {
                this.metadata = {};
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * WorkflowRequest workflow.
             * @member {string} workflow
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.workflow = "";

            /**
             * WorkflowRequest id.
             * @member {string} id
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.id = "";

            /**
             * WorkflowRequest inputJson.
             * @member {string} inputJson
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.inputJson = "";

            /**
             * WorkflowRequest signal.
             * @member {string} signal
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.signal = "";

            /**
             * WorkflowRequest force.
             * @member {boolean} force
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.force = false;

            /**
             * WorkflowRequest status.
             * @member {string} status
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.status = "";

            /**
             * WorkflowRequest limit.
             * @member {number} limit
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.limit = 0;

            /**
             * WorkflowRequest cursor.
             * @member {string} cursor
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.cursor = "";

            /**
             * WorkflowRequest idempotencyKey.
             * @member {string} idempotencyKey
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.idempotencyKey = "";

            /**
             * WorkflowRequest user.
             * @member {string} user
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.user = "";

            /**
             * WorkflowRequest traceparent.
             * @member {string} traceparent
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.traceparent = "";

            /**
             * WorkflowRequest tracestate.
             * @member {string} tracestate
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.tracestate = "";

            /**
             * WorkflowRequest metadata.
             * @member {Object.<string,string>} metadata
             * @memberof shardling.v1.WorkflowRequest
             * @instance
             */
            WorkflowRequest.prototype.metadata = $util.emptyObject;

            /**
             * Encodes the specified WorkflowRequest message. Does not implicitly {@link shardling.v1.WorkflowRequest.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.WorkflowRequest
             * @static
             * @param {shardling.v1.WorkflowRequest.$Properties} message WorkflowRequest message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            WorkflowRequest.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.workflow != null && $Object.hasOwnProperty.call(message, "workflow") && message.workflow !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.workflow);
                if (message.id != null && $Object.hasOwnProperty.call(message, "id") && message.id !== "")
                    writer.uint32(/* id 2, wireType 2 =*/18).string(message.id);
                if (message.inputJson != null && $Object.hasOwnProperty.call(message, "inputJson") && message.inputJson !== "")
                    writer.uint32(/* id 3, wireType 2 =*/26).string(message.inputJson);
                if (message.signal != null && $Object.hasOwnProperty.call(message, "signal") && message.signal !== "")
                    writer.uint32(/* id 4, wireType 2 =*/34).string(message.signal);
                if (message.force != null && $Object.hasOwnProperty.call(message, "force") && message.force !== false)
                    writer.uint32(/* id 5, wireType 0 =*/40).bool(message.force);
                if (message.status != null && $Object.hasOwnProperty.call(message, "status") && message.status !== "")
                    writer.uint32(/* id 6, wireType 2 =*/50).string(message.status);
                if (message.limit != null && $Object.hasOwnProperty.call(message, "limit") && message.limit !== 0)
                    writer.uint32(/* id 7, wireType 0 =*/56).uint32(message.limit);
                if (message.cursor != null && $Object.hasOwnProperty.call(message, "cursor") && message.cursor !== "")
                    writer.uint32(/* id 8, wireType 2 =*/66).string(message.cursor);
                if (message.idempotencyKey != null && $Object.hasOwnProperty.call(message, "idempotencyKey") && message.idempotencyKey !== "")
                    writer.uint32(/* id 9, wireType 2 =*/74).string(message.idempotencyKey);
                if (message.user != null && $Object.hasOwnProperty.call(message, "user") && message.user !== "")
                    writer.uint32(/* id 10, wireType 2 =*/82).string(message.user);
                if (message.traceparent != null && $Object.hasOwnProperty.call(message, "traceparent") && message.traceparent !== "")
                    writer.uint32(/* id 11, wireType 2 =*/90).string(message.traceparent);
                if (message.tracestate != null && $Object.hasOwnProperty.call(message, "tracestate") && message.tracestate !== "")
                    writer.uint32(/* id 12, wireType 2 =*/98).string(message.tracestate);
                if (message.metadata != null && $Object.hasOwnProperty.call(message, "metadata"))
                    for (let keys = $Object.keys(message.metadata), i = 0; i < keys.length; ++i)
                        writer.uint32(/* id 13, wireType 2 =*/106).fork().uint32(/* id 1, wireType 2 =*/10).string(keys[i]).uint32(/* id 2, wireType 2 =*/18).string(message.metadata[keys[i]]).ldelim();
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a WorkflowRequest message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.WorkflowRequest
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.WorkflowRequest & shardling.v1.WorkflowRequest.$Shape} WorkflowRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            WorkflowRequest.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, key, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.WorkflowRequest();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.workflow = value;
                            else
                                delete message.workflow;
                            continue;
                        }
                    case 2: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.id = value;
                            else
                                delete message.id;
                            continue;
                        }
                    case 3: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.inputJson = value;
                            else
                                delete message.inputJson;
                            continue;
                        }
                    case 4: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.signal = value;
                            else
                                delete message.signal;
                            continue;
                        }
                    case 5: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.force = value;
                            else
                                delete message.force;
                            continue;
                        }
                    case 6: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.status = value;
                            else
                                delete message.status;
                            continue;
                        }
                    case 7: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.uint32())
                                message.limit = value;
                            else
                                delete message.limit;
                            continue;
                        }
                    case 8: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.cursor = value;
                            else
                                delete message.cursor;
                            continue;
                        }
                    case 9: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.idempotencyKey = value;
                            else
                                delete message.idempotencyKey;
                            continue;
                        }
                    case 10: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.user = value;
                            else
                                delete message.user;
                            continue;
                        }
                    case 11: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.traceparent = value;
                            else
                                delete message.traceparent;
                            continue;
                        }
                    case 12: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.tracestate = value;
                            else
                                delete message.tracestate;
                            continue;
                        }
                    case 13: {
                            if (wireType !== 2)
                                break;
                            if (message.metadata === $util.emptyObject)
                                message.metadata = {};
                            let end2 = reader.size() + reader.pos;
                            if (end2 > reader.len)
                                throw $RangeError("index out of range");
                            reader.len = end2;
                            key = "";
                            value = "";
                            while (reader.pos < end2) {
                                let tag2 = reader.tag();
                                wireType = tag2 & 7;
                                switch (tag2 >>>= 3) {
                                case 1:
                                    if (wireType !== 2)
                                        break;
                                    key = reader.stringVerify();
                                    continue;
                                case 2:
                                    if (wireType !== 2)
                                        break;
                                    value = reader.stringVerify();
                                    continue;
                                }
                                reader.skipType(wireType, _depth, tag2);
                            }
                            if (reader.pos !== end2)
                                throw $RangeError("index out of range");
                            reader.len = end;
                            if (key === "__proto__")
                                $util.makeProp(message.metadata, key);
                            message.metadata[key] = value;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return WorkflowRequest;
        })();

        v1.OperateRequest = (function() {

            /**
             * Properties of an OperateRequest.
             * @typedef {Object} shardling.v1.OperateRequest.$Properties
             * @property {string|null} [operation] OperateRequest operation
             * @property {string|null} [inputJson] OperateRequest inputJson
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of an OperateRequest.
             * @memberof shardling.v1
             * @interface IOperateRequest
             * @augments shardling.v1.OperateRequest.$Properties
             * @deprecated Use shardling.v1.OperateRequest.$Properties instead.
             */

            /**
             * Shape of an OperateRequest.
             * @typedef {shardling.v1.OperateRequest.$Properties} shardling.v1.OperateRequest.$Shape
             */

            /**
             * Constructs a new OperateRequest.
             * @memberof shardling.v1
             * @classdesc Represents an OperateRequest.
             * @constructor
             * @param {shardling.v1.OperateRequest.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const OperateRequest = function (properties) {
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * OperateRequest operation.
             * @member {string} operation
             * @memberof shardling.v1.OperateRequest
             * @instance
             */
            OperateRequest.prototype.operation = "";

            /**
             * OperateRequest inputJson.
             * @member {string} inputJson
             * @memberof shardling.v1.OperateRequest
             * @instance
             */
            OperateRequest.prototype.inputJson = "";

            /**
             * Encodes the specified OperateRequest message. Does not implicitly {@link shardling.v1.OperateRequest.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.OperateRequest
             * @static
             * @param {shardling.v1.OperateRequest.$Properties} message OperateRequest message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            OperateRequest.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.operation != null && $Object.hasOwnProperty.call(message, "operation") && message.operation !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.operation);
                if (message.inputJson != null && $Object.hasOwnProperty.call(message, "inputJson") && message.inputJson !== "")
                    writer.uint32(/* id 2, wireType 2 =*/18).string(message.inputJson);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes an OperateRequest message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.OperateRequest
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.OperateRequest & shardling.v1.OperateRequest.$Shape} OperateRequest
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            OperateRequest.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.OperateRequest();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.operation = value;
                            else
                                delete message.operation;
                            continue;
                        }
                    case 2: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.inputJson = value;
                            else
                                delete message.inputJson;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return OperateRequest;
        })();

        v1.OperateResponse = (function() {

            /**
             * Properties of an OperateResponse.
             * @typedef {Object} shardling.v1.OperateResponse.$Properties
             * @property {string|null} [resultJson] OperateResponse resultJson
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of an OperateResponse.
             * @memberof shardling.v1
             * @interface IOperateResponse
             * @augments shardling.v1.OperateResponse.$Properties
             * @deprecated Use shardling.v1.OperateResponse.$Properties instead.
             */

            /**
             * Shape of an OperateResponse.
             * @typedef {shardling.v1.OperateResponse.$Properties} shardling.v1.OperateResponse.$Shape
             */

            /**
             * Constructs a new OperateResponse.
             * @memberof shardling.v1
             * @classdesc Represents an OperateResponse.
             * @constructor
             * @param {shardling.v1.OperateResponse.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const OperateResponse = function (properties) {
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * OperateResponse resultJson.
             * @member {string} resultJson
             * @memberof shardling.v1.OperateResponse
             * @instance
             */
            OperateResponse.prototype.resultJson = "";

            /**
             * Encodes the specified OperateResponse message. Does not implicitly {@link shardling.v1.OperateResponse.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.OperateResponse
             * @static
             * @param {shardling.v1.OperateResponse.$Properties} message OperateResponse message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            OperateResponse.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.resultJson != null && $Object.hasOwnProperty.call(message, "resultJson") && message.resultJson !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.resultJson);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes an OperateResponse message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.OperateResponse
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.OperateResponse & shardling.v1.OperateResponse.$Shape} OperateResponse
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            OperateResponse.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.OperateResponse();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.resultJson = value;
                            else
                                delete message.resultJson;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return OperateResponse;
        })();

        v1.Frame = (function() {

            /**
             * Properties of a Frame.
             * @typedef {Object} shardling.v1.Frame.$Properties
             * @property {shardling.v1.Calls.$Properties|null} [calls] Frame calls
             * @property {shardling.v1.Replies.$Properties|null} [replies] Frame replies
             * @property {boolean|null} [ping] Frame ping
             * @property {boolean|null} [goodbye] Frame goodbye
             * @property {boolean|null} [wantTable] Frame wantTable
             * @property {string|null} [tableJson] Frame tableJson
             * @property {string|null} [zone] Frame zone
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a Frame.
             * @memberof shardling.v1
             * @interface IFrame
             * @augments shardling.v1.Frame.$Properties
             * @deprecated Use shardling.v1.Frame.$Properties instead.
             */

            /**
             * Shape of a Frame.
             * @typedef {shardling.v1.Frame.$Properties} shardling.v1.Frame.$Shape
             */

            /**
             * Constructs a new Frame.
             * @memberof shardling.v1
             * @classdesc Represents a Frame.
             * @constructor
             * @param {shardling.v1.Frame.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const Frame = function (properties) {
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * Frame calls.
             * @member {shardling.v1.Calls.$Properties|null|undefined} calls
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.calls = null;

            /**
             * Frame replies.
             * @member {shardling.v1.Replies.$Properties|null|undefined} replies
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.replies = null;

            /**
             * Frame ping.
             * @member {boolean} ping
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.ping = false;

            /**
             * Frame goodbye.
             * @member {boolean} goodbye
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.goodbye = false;

            /**
             * Frame wantTable.
             * @member {boolean} wantTable
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.wantTable = false;

            /**
             * Frame tableJson.
             * @member {string} tableJson
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.tableJson = "";

            /**
             * Frame zone.
             * @member {string} zone
             * @memberof shardling.v1.Frame
             * @instance
             */
            Frame.prototype.zone = "";

            /**
             * Encodes the specified Frame message. Does not implicitly {@link shardling.v1.Frame.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.Frame
             * @static
             * @param {shardling.v1.Frame.$Properties} message Frame message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            Frame.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.calls != null && $Object.hasOwnProperty.call(message, "calls"))
                    $root.shardling.v1.Calls.encode(message.calls, writer.uint32(/* id 1, wireType 2 =*/10).fork(), _depth + 1).ldelim();
                if (message.replies != null && $Object.hasOwnProperty.call(message, "replies"))
                    $root.shardling.v1.Replies.encode(message.replies, writer.uint32(/* id 2, wireType 2 =*/18).fork(), _depth + 1).ldelim();
                if (message.ping != null && $Object.hasOwnProperty.call(message, "ping") && message.ping !== false)
                    writer.uint32(/* id 3, wireType 0 =*/24).bool(message.ping);
                if (message.goodbye != null && $Object.hasOwnProperty.call(message, "goodbye") && message.goodbye !== false)
                    writer.uint32(/* id 4, wireType 0 =*/32).bool(message.goodbye);
                if (message.wantTable != null && $Object.hasOwnProperty.call(message, "wantTable") && message.wantTable !== false)
                    writer.uint32(/* id 5, wireType 0 =*/40).bool(message.wantTable);
                if (message.tableJson != null && $Object.hasOwnProperty.call(message, "tableJson") && message.tableJson !== "")
                    writer.uint32(/* id 6, wireType 2 =*/50).string(message.tableJson);
                if (message.zone != null && $Object.hasOwnProperty.call(message, "zone") && message.zone !== "")
                    writer.uint32(/* id 7, wireType 2 =*/58).string(message.zone);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a Frame message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.Frame
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.Frame & shardling.v1.Frame.$Shape} Frame
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            Frame.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.Frame();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            message.calls = $root.shardling.v1.Calls.decode(reader, reader.size(), $undefined, _depth + 1, message.calls);
                            continue;
                        }
                    case 2: {
                            if (wireType !== 2)
                                break;
                            message.replies = $root.shardling.v1.Replies.decode(reader, reader.size(), $undefined, _depth + 1, message.replies);
                            continue;
                        }
                    case 3: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.ping = value;
                            else
                                delete message.ping;
                            continue;
                        }
                    case 4: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.goodbye = value;
                            else
                                delete message.goodbye;
                            continue;
                        }
                    case 5: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.wantTable = value;
                            else
                                delete message.wantTable;
                            continue;
                        }
                    case 6: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.tableJson = value;
                            else
                                delete message.tableJson;
                            continue;
                        }
                    case 7: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.zone = value;
                            else
                                delete message.zone;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return Frame;
        })();

        v1.Calls = (function() {

            /**
             * Properties of a Calls.
             * @typedef {Object} shardling.v1.Calls.$Properties
             * @property {Array.<shardling.v1.CallKind.$Properties>|null} [kinds] Calls kinds
             * @property {Array.<number>|null} [kind] Calls kind
             * @property {Array.<number>|null} [tag] Calls tag
             * @property {Array.<string>|null} [id] Calls id
             * @property {Array.<string>|null} [input] Calls input
             * @property {Array.<number>|null} [timeoutMs] Calls timeoutMs
             * @property {Array.<number>|null} [sequence] Calls sequence
             * @property {Array.<number>|null} [mark] Calls mark
             * @property {Array.<number>|null} [writeAgeMs] Calls writeAgeMs
             * @property {Array.<string>|null} [idempotencyKey] Calls idempotencyKey
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a Calls.
             * @memberof shardling.v1
             * @interface ICalls
             * @augments shardling.v1.Calls.$Properties
             * @deprecated Use shardling.v1.Calls.$Properties instead.
             */

            /**
             * Shape of a Calls.
             * @typedef {shardling.v1.Calls.$Properties} shardling.v1.Calls.$Shape
             */

            /**
             * Constructs a new Calls.
             * @memberof shardling.v1
             * @classdesc Represents a Calls.
             * @constructor
             * @param {shardling.v1.Calls.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const Calls = function (properties) {
                this.kinds = [];
                this.kind = [];
                this.tag = [];
                this.id = [];
                this.input = [];
                this.timeoutMs = [];
                this.sequence = [];
                this.mark = [];
                this.writeAgeMs = [];
                this.idempotencyKey = [];
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * Calls kinds.
             * @member {Array.<shardling.v1.CallKind.$Properties>} kinds
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.kinds = $util.emptyArray;

            /**
             * Calls kind.
             * @member {Array.<number>} kind
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.kind = $util.emptyArray;

            /**
             * Calls tag.
             * @member {Array.<number>} tag
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.tag = $util.emptyArray;

            /**
             * Calls id.
             * @member {Array.<string>} id
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.id = $util.emptyArray;

            /**
             * Calls input.
             * @member {Array.<string>} input
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.input = $util.emptyArray;

            /**
             * Calls timeoutMs.
             * @member {Array.<number>} timeoutMs
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.timeoutMs = $util.emptyArray;

            /**
             * Calls sequence.
             * @member {Array.<number>} sequence
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.sequence = $util.emptyArray;

            /**
             * Calls mark.
             * @member {Array.<number>} mark
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.mark = $util.emptyArray;

            /**
             * Calls writeAgeMs.
             * @member {Array.<number>} writeAgeMs
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.writeAgeMs = $util.emptyArray;

            /**
             * Calls idempotencyKey.
             * @member {Array.<string>} idempotencyKey
             * @memberof shardling.v1.Calls
             * @instance
             */
            Calls.prototype.idempotencyKey = $util.emptyArray;

            /**
             * Encodes the specified Calls message. Does not implicitly {@link shardling.v1.Calls.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.Calls
             * @static
             * @param {shardling.v1.Calls.$Properties} message Calls message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            Calls.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.kinds != null && message.kinds.length)
                    for (let i = 0; i < message.kinds.length; ++i)
                        $root.shardling.v1.CallKind.encode(message.kinds[i], writer.uint32(/* id 1, wireType 2 =*/10).fork(), _depth + 1).ldelim();
                if (message.kind != null && message.kind.length)
                    writer.uint32(/* id 2, wireType 2 =*/18).uint32s(message.kind);
                if (message.tag != null && message.tag.length)
                    writer.uint32(/* id 3, wireType 2 =*/26).uint32s(message.tag);
                if (message.id != null && message.id.length)
                    for (let i = 0; i < message.id.length; ++i)
                        writer.uint32(/* id 4, wireType 2 =*/34).string(message.id[i]);
                if (message.input != null && message.input.length)
                    for (let i = 0; i < message.input.length; ++i)
                        writer.uint32(/* id 5, wireType 2 =*/42).string(message.input[i]);
                if (message.timeoutMs != null && message.timeoutMs.length)
                    writer.uint32(/* id 6, wireType 2 =*/50).uint32s(message.timeoutMs);
                if (message.sequence != null && message.sequence.length)
                    writer.uint32(/* id 7, wireType 2 =*/58).doubles(message.sequence);
                if (message.mark != null && message.mark.length)
                    writer.uint32(/* id 8, wireType 2 =*/66).doubles(message.mark);
                if (message.writeAgeMs != null && message.writeAgeMs.length)
                    writer.uint32(/* id 9, wireType 2 =*/74).uint32s(message.writeAgeMs);
                if (message.idempotencyKey != null && message.idempotencyKey.length)
                    for (let i = 0; i < message.idempotencyKey.length; ++i)
                        writer.uint32(/* id 10, wireType 2 =*/82).string(message.idempotencyKey[i]);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a Calls message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.Calls
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.Calls & shardling.v1.Calls.$Shape} Calls
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            Calls.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.Calls();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if (!(message.kinds && message.kinds.length))
                                message.kinds = [];
                            message.kinds.push($root.shardling.v1.CallKind.decode(reader, reader.size(), $undefined, _depth + 1));
                            continue;
                        }
                    case 2: {
                            if (wireType === 2) {
                                if (!(message.kind && message.kind.length))
                                    message.kind = [];
                                reader.uint32s(message.kind);
                                continue;
                            }
                            if (wireType !== 0)
                                break;
                            if (!(message.kind && message.kind.length))
                                message.kind = [];
                            message.kind.push(reader.uint32());
                            continue;
                        }
                    case 3: {
                            if (wireType === 2) {
                                if (!(message.tag && message.tag.length))
                                    message.tag = [];
                                reader.uint32s(message.tag);
                                continue;
                            }
                            if (wireType !== 0)
                                break;
                            if (!(message.tag && message.tag.length))
                                message.tag = [];
                            message.tag.push(reader.uint32());
                            continue;
                        }
                    case 4: {
                            if (wireType !== 2)
                                break;
                            if (!(message.id && message.id.length))
                                message.id = [];
                            message.id.push(reader.stringVerify());
                            continue;
                        }
                    case 5: {
                            if (wireType !== 2)
                                break;
                            if (!(message.input && message.input.length))
                                message.input = [];
                            message.input.push(reader.stringVerify());
                            continue;
                        }
                    case 6: {
                            if (wireType === 2) {
                                if (!(message.timeoutMs && message.timeoutMs.length))
                                    message.timeoutMs = [];
                                reader.uint32s(message.timeoutMs);
                                continue;
                            }
                            if (wireType !== 0)
                                break;
                            if (!(message.timeoutMs && message.timeoutMs.length))
                                message.timeoutMs = [];
                            message.timeoutMs.push(reader.uint32());
                            continue;
                        }
                    case 7: {
                            if (wireType === 2) {
                                if (!(message.sequence && message.sequence.length))
                                    message.sequence = [];
                                reader.doubles(message.sequence);
                                continue;
                            }
                            if (wireType !== 1)
                                break;
                            if (!(message.sequence && message.sequence.length))
                                message.sequence = [];
                            message.sequence.push(reader.double());
                            continue;
                        }
                    case 8: {
                            if (wireType === 2) {
                                if (!(message.mark && message.mark.length))
                                    message.mark = [];
                                reader.doubles(message.mark);
                                continue;
                            }
                            if (wireType !== 1)
                                break;
                            if (!(message.mark && message.mark.length))
                                message.mark = [];
                            message.mark.push(reader.double());
                            continue;
                        }
                    case 9: {
                            if (wireType === 2) {
                                if (!(message.writeAgeMs && message.writeAgeMs.length))
                                    message.writeAgeMs = [];
                                reader.uint32s(message.writeAgeMs);
                                continue;
                            }
                            if (wireType !== 0)
                                break;
                            if (!(message.writeAgeMs && message.writeAgeMs.length))
                                message.writeAgeMs = [];
                            message.writeAgeMs.push(reader.uint32());
                            continue;
                        }
                    case 10: {
                            if (wireType !== 2)
                                break;
                            if (!(message.idempotencyKey && message.idempotencyKey.length))
                                message.idempotencyKey = [];
                            message.idempotencyKey.push(reader.stringVerify());
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return Calls;
        })();

        v1.CallKind = (function() {

            /**
             * Properties of a CallKind.
             * @typedef {Object} shardling.v1.CallKind.$Properties
             * @property {string|null} [type] CallKind type
             * @property {boolean|null} [composite] CallKind composite
             * @property {string|null} [method] CallKind method
             * @property {string|null} [caller] CallKind caller
             * @property {boolean|null} [resent] CallKind resent
             * @property {number|null} [after] CallKind after
             * @property {number|null} [depth] CallKind depth
             * @property {string|null} [since] CallKind since
             * @property {string|null} [user] CallKind user
             * @property {string|null} [traceparent] CallKind traceparent
             * @property {boolean|null} [direct] CallKind direct
             * @property {string|null} [metadata] CallKind metadata
             * @property {string|null} [origin] CallKind origin
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a CallKind.
             * @memberof shardling.v1
             * @interface ICallKind
             * @augments shardling.v1.CallKind.$Properties
             * @deprecated Use shardling.v1.CallKind.$Properties instead.
             */

            /**
             * Shape of a CallKind.
             * @typedef {shardling.v1.CallKind.$Properties} shardling.v1.CallKind.$Shape
             */

            /**
             * Constructs a new CallKind.
             * @memberof shardling.v1
             * @classdesc Represents a CallKind.
             * @constructor
             * @param {shardling.v1.CallKind.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const CallKind = function (properties) {
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * CallKind type.
             * @member {string} type
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.type = "";

            /**
             * CallKind composite.
             * @member {boolean} composite
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.composite = false;

            /**
             * CallKind method.
             * @member {string} method
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.method = "";

            /**
             * CallKind caller.
             * @member {string} caller
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.caller = "";

            /**
             * CallKind resent.
             * @member {boolean} resent
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.resent = false;

            /**
             * CallKind after.
             * @member {number} after
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.after = 0;

            /**
             * CallKind depth.
             * @member {number} depth
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.depth = 0;

            /**
             * CallKind since.
             * @member {string} since
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.since = "";

            /**
             * CallKind user.
             * @member {string} user
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.user = "";

            /**
             * CallKind traceparent.
             * @member {string} traceparent
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.traceparent = "";

            /**
             * CallKind direct.
             * @member {boolean} direct
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.direct = false;

            /**
             * CallKind metadata.
             * @member {string} metadata
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.metadata = "";

            /**
             * CallKind origin.
             * @member {string} origin
             * @memberof shardling.v1.CallKind
             * @instance
             */
            CallKind.prototype.origin = "";

            /**
             * Encodes the specified CallKind message. Does not implicitly {@link shardling.v1.CallKind.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.CallKind
             * @static
             * @param {shardling.v1.CallKind.$Properties} message CallKind message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            CallKind.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.type != null && $Object.hasOwnProperty.call(message, "type") && message.type !== "")
                    writer.uint32(/* id 1, wireType 2 =*/10).string(message.type);
                if (message.composite != null && $Object.hasOwnProperty.call(message, "composite") && message.composite !== false)
                    writer.uint32(/* id 2, wireType 0 =*/16).bool(message.composite);
                if (message.method != null && $Object.hasOwnProperty.call(message, "method") && message.method !== "")
                    writer.uint32(/* id 3, wireType 2 =*/26).string(message.method);
                if (message.caller != null && $Object.hasOwnProperty.call(message, "caller") && message.caller !== "")
                    writer.uint32(/* id 4, wireType 2 =*/34).string(message.caller);
                if (message.resent != null && $Object.hasOwnProperty.call(message, "resent") && message.resent !== false)
                    writer.uint32(/* id 5, wireType 0 =*/40).bool(message.resent);
                if (message.after != null && $Object.hasOwnProperty.call(message, "after") && !$Object.is(message.after, 0))
                    writer.uint32(/* id 6, wireType 1 =*/49).double(message.after);
                if (message.depth != null && $Object.hasOwnProperty.call(message, "depth") && message.depth !== 0)
                    writer.uint32(/* id 7, wireType 0 =*/56).uint32(message.depth);
                if (message.since != null && $Object.hasOwnProperty.call(message, "since") && message.since !== "")
                    writer.uint32(/* id 8, wireType 2 =*/66).string(message.since);
                if (message.user != null && $Object.hasOwnProperty.call(message, "user") && message.user !== "")
                    writer.uint32(/* id 9, wireType 2 =*/74).string(message.user);
                if (message.traceparent != null && $Object.hasOwnProperty.call(message, "traceparent") && message.traceparent !== "")
                    writer.uint32(/* id 10, wireType 2 =*/82).string(message.traceparent);
                if (message.direct != null && $Object.hasOwnProperty.call(message, "direct") && message.direct !== false)
                    writer.uint32(/* id 11, wireType 0 =*/88).bool(message.direct);
                if (message.metadata != null && $Object.hasOwnProperty.call(message, "metadata") && message.metadata !== "")
                    writer.uint32(/* id 12, wireType 2 =*/98).string(message.metadata);
                if (message.origin != null && $Object.hasOwnProperty.call(message, "origin") && message.origin !== "")
                    writer.uint32(/* id 13, wireType 2 =*/106).string(message.origin);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a CallKind message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.CallKind
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.CallKind & shardling.v1.CallKind.$Shape} CallKind
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            CallKind.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.CallKind();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.type = value;
                            else
                                delete message.type;
                            continue;
                        }
                    case 2: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.composite = value;
                            else
                                delete message.composite;
                            continue;
                        }
                    case 3: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.method = value;
                            else
                                delete message.method;
                            continue;
                        }
                    case 4: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.caller = value;
                            else
                                delete message.caller;
                            continue;
                        }
                    case 5: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.resent = value;
                            else
                                delete message.resent;
                            continue;
                        }
                    case 6: {
                            if (wireType !== 1)
                                break;
                            if (!$Object.is(value = reader.double(), 0))
                                message.after = value;
                            else
                                delete message.after;
                            continue;
                        }
                    case 7: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.uint32())
                                message.depth = value;
                            else
                                delete message.depth;
                            continue;
                        }
                    case 8: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.since = value;
                            else
                                delete message.since;
                            continue;
                        }
                    case 9: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.user = value;
                            else
                                delete message.user;
                            continue;
                        }
                    case 10: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.traceparent = value;
                            else
                                delete message.traceparent;
                            continue;
                        }
                    case 11: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.direct = value;
                            else
                                delete message.direct;
                            continue;
                        }
                    case 12: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.metadata = value;
                            else
                                delete message.metadata;
                            continue;
                        }
                    case 13: {
                            if (wireType !== 2)
                                break;
                            if ((value = reader.stringVerify()).length)
                                message.origin = value;
                            else
                                delete message.origin;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return CallKind;
        })();

        v1.Replies = (function() {

            /**
             * Properties of a Replies.
             * @typedef {Object} shardling.v1.Replies.$Properties
             * @property {Array.<shardling.v1.ReplyKind.$Properties>|null} [kinds] Replies kinds
             * @property {Array.<number>|null} [kind] Replies kind
             * @property {Array.<number>|null} [tag] Replies tag
             * @property {Array.<string>|null} [payload] Replies payload
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a Replies.
             * @memberof shardling.v1
             * @interface IReplies
             * @augments shardling.v1.Replies.$Properties
             * @deprecated Use shardling.v1.Replies.$Properties instead.
             */

            /**
             * Shape of a Replies.
             * @typedef {shardling.v1.Replies.$Properties} shardling.v1.Replies.$Shape
             */

            /**
             * Constructs a new Replies.
             * @memberof shardling.v1
             * @classdesc Represents a Replies.
             * @constructor
             * @param {shardling.v1.Replies.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const Replies = function (properties) {
                this.kinds = [];
                this.kind = [];
                this.tag = [];
                this.payload = [];
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * Replies kinds.
             * @member {Array.<shardling.v1.ReplyKind.$Properties>} kinds
             * @memberof shardling.v1.Replies
             * @instance
             */
            Replies.prototype.kinds = $util.emptyArray;

            /**
             * Replies kind.
             * @member {Array.<number>} kind
             * @memberof shardling.v1.Replies
             * @instance
             */
            Replies.prototype.kind = $util.emptyArray;

            /**
             * Replies tag.
             * @member {Array.<number>} tag
             * @memberof shardling.v1.Replies
             * @instance
             */
            Replies.prototype.tag = $util.emptyArray;

            /**
             * Replies payload.
             * @member {Array.<string>} payload
             * @memberof shardling.v1.Replies
             * @instance
             */
            Replies.prototype.payload = $util.emptyArray;

            /**
             * Encodes the specified Replies message. Does not implicitly {@link shardling.v1.Replies.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.Replies
             * @static
             * @param {shardling.v1.Replies.$Properties} message Replies message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            Replies.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.kinds != null && message.kinds.length)
                    for (let i = 0; i < message.kinds.length; ++i)
                        $root.shardling.v1.ReplyKind.encode(message.kinds[i], writer.uint32(/* id 1, wireType 2 =*/10).fork(), _depth + 1).ldelim();
                if (message.kind != null && message.kind.length)
                    writer.uint32(/* id 2, wireType 2 =*/18).uint32s(message.kind);
                if (message.tag != null && message.tag.length)
                    writer.uint32(/* id 3, wireType 2 =*/26).uint32s(message.tag);
                if (message.payload != null && message.payload.length)
                    for (let i = 0; i < message.payload.length; ++i)
                        writer.uint32(/* id 4, wireType 2 =*/34).string(message.payload[i]);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a Replies message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.Replies
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.Replies & shardling.v1.Replies.$Shape} Replies
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            Replies.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.Replies();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 2)
                                break;
                            if (!(message.kinds && message.kinds.length))
                                message.kinds = [];
                            message.kinds.push($root.shardling.v1.ReplyKind.decode(reader, reader.size(), $undefined, _depth + 1));
                            continue;
                        }
                    case 2: {
                            if (wireType === 2) {
                                if (!(message.kind && message.kind.length))
                                    message.kind = [];
                                reader.uint32s(message.kind);
                                continue;
                            }
                            if (wireType !== 0)
                                break;
                            if (!(message.kind && message.kind.length))
                                message.kind = [];
                            message.kind.push(reader.uint32());
                            continue;
                        }
                    case 3: {
                            if (wireType === 2) {
                                if (!(message.tag && message.tag.length))
                                    message.tag = [];
                                reader.uint32s(message.tag);
                                continue;
                            }
                            if (wireType !== 0)
                                break;
                            if (!(message.tag && message.tag.length))
                                message.tag = [];
                            message.tag.push(reader.uint32());
                            continue;
                        }
                    case 4: {
                            if (wireType !== 2)
                                break;
                            if (!(message.payload && message.payload.length))
                                message.payload = [];
                            message.payload.push(reader.stringVerify());
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return Replies;
        })();

        v1.ReplyKind = (function() {

            /**
             * Properties of a ReplyKind.
             * @typedef {Object} shardling.v1.ReplyKind.$Properties
             * @property {shardling.v1.Status|null} [status] ReplyKind status
             * @property {number|null} [tableVersion] ReplyKind tableVersion
             * @property {boolean|null} [isQuery] ReplyKind isQuery
             * @property {number|null} [ttlMs] ReplyKind ttlMs
             * @property {number|null} [staleMs] ReplyKind staleMs
             * @property {number|null} [ageMs] ReplyKind ageMs
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */

            /**
             * Properties of a ReplyKind.
             * @memberof shardling.v1
             * @interface IReplyKind
             * @augments shardling.v1.ReplyKind.$Properties
             * @deprecated Use shardling.v1.ReplyKind.$Properties instead.
             */

            /**
             * Shape of a ReplyKind.
             * @typedef {shardling.v1.ReplyKind.$Properties} shardling.v1.ReplyKind.$Shape
             */

            /**
             * Constructs a new ReplyKind.
             * @memberof shardling.v1
             * @classdesc Represents a ReplyKind.
             * @constructor
             * @param {shardling.v1.ReplyKind.$Properties=} [properties] Properties to set
             * @property {Array.<Uint8Array>} [$unknowns] Unknown fields preserved while decoding when enabled
             */
            const ReplyKind = function (properties) {
                if (properties)
                    for (let keys = $Object.keys(properties), i = 0; i < keys.length; ++i)
                        if (properties[keys[i]] != null && keys[i] !== "__proto__")
                            this[keys[i]] = properties[keys[i]];
            };

            /**
             * ReplyKind status.
             * @member {shardling.v1.Status} status
             * @memberof shardling.v1.ReplyKind
             * @instance
             */
            ReplyKind.prototype.status = 0;

            /**
             * ReplyKind tableVersion.
             * @member {number} tableVersion
             * @memberof shardling.v1.ReplyKind
             * @instance
             */
            ReplyKind.prototype.tableVersion = 0;

            /**
             * ReplyKind isQuery.
             * @member {boolean} isQuery
             * @memberof shardling.v1.ReplyKind
             * @instance
             */
            ReplyKind.prototype.isQuery = false;

            /**
             * ReplyKind ttlMs.
             * @member {number} ttlMs
             * @memberof shardling.v1.ReplyKind
             * @instance
             */
            ReplyKind.prototype.ttlMs = 0;

            /**
             * ReplyKind staleMs.
             * @member {number} staleMs
             * @memberof shardling.v1.ReplyKind
             * @instance
             */
            ReplyKind.prototype.staleMs = 0;

            /**
             * ReplyKind ageMs.
             * @member {number} ageMs
             * @memberof shardling.v1.ReplyKind
             * @instance
             */
            ReplyKind.prototype.ageMs = 0;

            /**
             * Encodes the specified ReplyKind message. Does not implicitly {@link shardling.v1.ReplyKind.verify|verify} messages.
             * @function encode
             * @memberof shardling.v1.ReplyKind
             * @static
             * @param {shardling.v1.ReplyKind.$Properties} message ReplyKind message or plain object to encode
             * @param {$protobuf.Writer} [writer] Writer to encode to
             * @returns {$protobuf.Writer} Writer
             */
            ReplyKind.encode = function (message, writer, _depth) {
                if (!writer)
                    writer = $Writer.create();
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $util.recursionLimit)
                    throw $Error("max depth exceeded");
                if (message.status != null && $Object.hasOwnProperty.call(message, "status") && message.status !== 0)
                    writer.uint32(/* id 1, wireType 0 =*/8).int32(message.status);
                if (message.tableVersion != null && $Object.hasOwnProperty.call(message, "tableVersion") && !$Object.is(message.tableVersion, 0))
                    writer.uint32(/* id 2, wireType 1 =*/17).double(message.tableVersion);
                if (message.isQuery != null && $Object.hasOwnProperty.call(message, "isQuery") && message.isQuery !== false)
                    writer.uint32(/* id 3, wireType 0 =*/24).bool(message.isQuery);
                if (message.ttlMs != null && $Object.hasOwnProperty.call(message, "ttlMs") && message.ttlMs !== 0)
                    writer.uint32(/* id 4, wireType 0 =*/32).uint32(message.ttlMs);
                if (message.staleMs != null && $Object.hasOwnProperty.call(message, "staleMs") && message.staleMs !== 0)
                    writer.uint32(/* id 5, wireType 0 =*/40).uint32(message.staleMs);
                if (message.ageMs != null && $Object.hasOwnProperty.call(message, "ageMs") && message.ageMs !== 0)
                    writer.uint32(/* id 6, wireType 0 =*/48).uint32(message.ageMs);
                if (message.$unknowns != null && $Object.hasOwnProperty.call(message, "$unknowns"))
                    for (let i = 0; i < message.$unknowns.length; ++i)
                        writer.raw(message.$unknowns[i]);
                return writer;
            };

            /**
             * Decodes a ReplyKind message from the specified reader or buffer.
             * @function decode
             * @memberof shardling.v1.ReplyKind
             * @static
             * @param {$protobuf.Reader|Uint8Array} reader Reader or buffer to decode from
             * @param {number} [length] Message length if known beforehand
             * @returns {shardling.v1.ReplyKind & shardling.v1.ReplyKind.$Shape} ReplyKind
             * @throws {Error} If the payload is not a reader or valid buffer
             * @throws {$protobuf.util.ProtocolError} If required fields are missing
             */
            ReplyKind.decode = function (reader, length, _end, _depth, _target) {
                if (!(reader instanceof $Reader))
                    reader = $Reader.create(reader);
                if (_depth === $undefined)
                    _depth = 0;
                if (_depth > $Reader.recursionLimit)
                    throw $Error("max depth exceeded");
                let end, message, value;
                if (length === $undefined)
                    end = reader.len;
                else {
                    end = reader.pos + length;
                    if (end > reader.len)
                        throw $RangeError("index out of range");
                    length = reader.len;
                    reader.len = end;
                }
                message = _target || new $root.shardling.v1.ReplyKind();
                while (reader.pos < end) {
                    let start = reader.pos;
                    let tag = reader.tag();
                    if (tag === _end) {
                        _end = $undefined;
                        break;
                    }
                    let wireType = tag & 7;
                    switch (tag >>>= 3) {
                    case 1: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.int32())
                                message.status = value;
                            else
                                delete message.status;
                            continue;
                        }
                    case 2: {
                            if (wireType !== 1)
                                break;
                            if (!$Object.is(value = reader.double(), 0))
                                message.tableVersion = value;
                            else
                                delete message.tableVersion;
                            continue;
                        }
                    case 3: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.bool())
                                message.isQuery = value;
                            else
                                delete message.isQuery;
                            continue;
                        }
                    case 4: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.uint32())
                                message.ttlMs = value;
                            else
                                delete message.ttlMs;
                            continue;
                        }
                    case 5: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.uint32())
                                message.staleMs = value;
                            else
                                delete message.staleMs;
                            continue;
                        }
                    case 6: {
                            if (wireType !== 0)
                                break;
                            if (value = reader.uint32())
                                message.ageMs = value;
                            else
                                delete message.ageMs;
                            continue;
                        }
                    }
                    reader.skipType(wireType, _depth, tag);
                    if (!reader.discardUnknown) {
                        $util.makeProp(message, "$unknowns", false);
                        (message.$unknowns || (message.$unknowns = [])).push(reader.raw(start, reader.pos));
                    }
                }
                if (length !== $undefined) {
                    if (reader.pos !== end)
                        throw $RangeError("index out of range");
                    reader.len = length;
                }
                if (_end !== $undefined)
                    throw $Error("missing end group");
                return message;
            };

            return ReplyKind;
        })();

        /**
         * Status enum.
         * @name shardling.v1.Status
         * @enum {number}
         * @property {number} STATUS_OK=0 STATUS_OK value
         * @property {number} STATUS_FAILED=1 STATUS_FAILED value
         * @property {number} STATUS_REFUSED=2 STATUS_REFUSED value
         * @property {number} STATUS_RETRY=3 STATUS_RETRY value
         * @property {number} STATUS_LOST=4 STATUS_LOST value
         */
        v1.Status = (function() {
            const valuesById = $Object.create(null), values = $Object.create(valuesById);
            values[valuesById[0] = "STATUS_OK"] = 0;
            values[valuesById[1] = "STATUS_FAILED"] = 1;
            values[valuesById[2] = "STATUS_REFUSED"] = 2;
            values[valuesById[3] = "STATUS_RETRY"] = 3;
            values[valuesById[4] = "STATUS_LOST"] = 4;
            return values;
        })();

        return v1;
    })();

    return shardling;
})();

export {
  $root as default
};
