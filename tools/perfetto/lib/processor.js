'use strict';
// Runs the web worker of the Perfetto UI under Node and speaks its RPC protocol
// (protos/perfetto/trace_processor/trace_processor.proto).

const fs = require('node:fs');
const path = require('node:path');
const timers = require('node:timers/promises');
const v8 = require('node:v8');
const vm = require('node:vm');

/** @typedef {null | bigint | number | string} Cell */
/** @typedef {{columns: string[], rows: Cell[][]}} Result */
/** @typedef {Record<number, Buffer[] | undefined>} Message Length-delimited fields, by number. */

const METHOD = {append: 1, finalize: 2, query: 3};
const CELL = {null: 1, integer: 2, real: 3, text: 4, blob: 5};
const CHUNK_BYTES = 8 << 20;

// Several stats that mean lost events have the severity "info", so they are picked by name.
const IMPORT_PROBLEMS = `
  SELECT name, value FROM stats
  WHERE value > 0 AND (severity != 'info' OR name GLOB '*_errors' OR name GLOB '*skipped*'
                       OR name GLOB 'flow_*')
  UNION ALL SELECT 'unclosed_slices', count(*) FROM slice WHERE dur < 0 HAVING count(*) > 0
  UNION ALL SELECT 'unnamed_slices', count(*) FROM slice WHERE name IS NULL HAVING count(*) > 0
  UNION ALL SELECT 'no_slices', 1 WHERE NOT EXISTS (SELECT 1 FROM slice)`;

/** @param {number} value */
function varint(value) {
  const bytes = [];
  for (; value > 127; value = Math.floor(value / 128)) bytes.push(value % 128 + 128);
  return Buffer.from([...bytes, value]);
}
/** @type {(id: number, value: number) => Buffer} */
const intField = (id, value) => Buffer.concat([varint(id * 8), varint(value)]);
/** @type {(id: number, data: Buffer) => Buffer} */
const bytesField = (id, data) => Buffer.concat([varint(id * 8 + 2), varint(data.length), data]);

class Reader {
  /** @param {Buffer} buffer */
  constructor(buffer = Buffer.alloc(0)) {
    this.buffer = buffer;
    this.at = 0;
  }

  varint() {
    for (let value = 0n, shift = 0n; ; shift += 7n) {
      const byte = this.buffer.readUInt8(this.at++);
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return BigInt.asIntN(64, value);
    }
  }

  /** @param {number} length */
  take(length) {
    return this.buffer.subarray(this.at, this.at += length);
  }
}

/**
 * Decodes one message. Fields of the other wire types are of no use to us, and are skipped.
 * @param {Buffer | undefined} buffer
 */
function decode(buffer) {
  const reader = new Reader(buffer);
  /** @type {Message} */
  const fields = {};
  while (reader.at < reader.buffer.length) {
    const tag = Number(reader.varint());
    const wire = tag & 7;
    if (wire === 0) reader.varint();
    else if (wire === 2) (fields[tag >> 3] ??= []).push(reader.take(Number(reader.varint())));
    else reader.take(wire === 1 ? 8 : 4);
  }
  return fields;
}

/**
 * @param {Message} batch
 * @returns {Generator<Cell>}
 */
function* cellsOf(batch) {
  const integers = new Reader(batch[2]?.[0]);
  const reals = new Reader(batch[3]?.[0]);
  const blobs = (batch[4] ?? []).values();
  const texts = String(batch[5]?.[0] ?? '').split('\0').values();
  for (const type of batch[1]?.[0] ?? []) {
    if (type === CELL.null) yield null;
    else if (type === CELL.integer) yield integers.varint();
    else if (type === CELL.real) yield reals.take(8).readDoubleLE();
    else if (type === CELL.text) yield texts.next().value ?? '';
    else if (type === CELL.blob) yield blobs.next().value?.toString('hex') ?? '';
    else throw new Error(`unknown cell type ${type}`);
  }
}

/** @param {Buffer[] | undefined} error */
function throwIfSet(error) {
  if (error?.[0].length) throw new Error(String(error[0]).trim());
}

class TraceProcessor {
  /** @type {Buffer[]} */
  #replies = [];
  #sequence = 0;
  /** @type {{postMessage(bytes: Uint8Array): void, onmessage?(event: {data: Buffer}): void}} */
  #port = {postMessage: (bytes) => this.#replies.push(Buffer.from(bytes))};

  /**
   * @param {string} engineDir
   * @param {string} trace The file that will be loaded.
   * @param {(line: string) => void} log Receives the engine's own log lines.
   */
  static async start(engineDir, trace, log) {
    // Optimise only very hot code, and for a small trace none: that would double its time.
    v8.setFlagsFromString('--wasm-tiering-budget=200000000');
    if ((fs.statSync(trace, {throwIfNoEntry: false})?.size ?? 0) < 256 << 10) {
      v8.setFlagsFromString('--no-wasm-tier-up');
      v8.setFlagsFromString('--no-wasm-dynamic-tiering');
    }
    /** @type {vm.Context} */
    const worker = {
      console: {log, warn: log, error: log, assert() {}},
      crypto, performance, setTimeout, clearTimeout, TextDecoder, Uint8Array,
      location: {href: 'engine_bundle.js'},
      WorkerGlobalScope: class {},
      XMLHttpRequest: class {  // The worker reads its wasm file through this.
        /** @type {Buffer | undefined} */
        response;
        /**
         * @param {string} _method
         * @param {string} url
         */
        open(_method, url) {
          this.response = fs.readFileSync(path.join(engineDir, path.basename(url)));
        }
        send() {}
      },
    };
    worker.self = worker;
    vm.runInNewContext(fs.readFileSync(path.join(engineDir, 'engine_bundle.js'), 'utf8'), worker);
    await timers.setImmediate();  // The worker finishes its start in a promise callback.
    const processor = new TraceProcessor();
    worker.onmessage({data: processor.#port});
    return processor;
  }

  /**
   * Requests are served synchronously; returns the decoded replies.
   * @param {number} method
   * @param {Buffer} args
   */
  #call(method, args = Buffer.alloc(0)) {
    const request = Buffer.concat([intField(1, this.#sequence++), intField(2, method), args]);
    this.#port.onmessage?.({data: bytesField(1, request)});
    const replies = (decode(Buffer.concat(this.#replies.splice(0)))[1] ?? []).map(decode);
    for (const reply of replies) throwIfSet(reply[5]);
    return replies;
  }

  /** @param {string} file */
  load(file) {
    const chunk = Buffer.alloc(CHUNK_BYTES);
    const fd = fs.openSync(file, 'r');
    try {
      for (let length; (length = fs.readSync(fd, chunk)) > 0;) {
        const [reply] = this.#call(METHOD.append, bytesField(101, chunk.subarray(0, length)));
        throwIfSet(decode(reply[201]?.[0])[2]);
      }
    } finally {
      fs.closeSync(fd);
    }
    const [reply] = this.#call(METHOD.finalize);
    throwIfSet(decode(reply[212]?.[0])[1]);
  }

  /**
   * Integers come back as BigInt, blobs as hex strings.
   * @param {string} sql
   * @returns {Result}
   */
  query(sql) {
    const columns = [];
    const rows = [];
    /** @type {Cell[]} */
    let row = [];
    for (const reply of this.#call(METHOD.query, bytesField(103, bytesField(1, Buffer.from(sql))))) {
      const result = decode(reply[203]?.[0]);
      throwIfSet(result[2]);
      columns.push(...(result[1] ?? []).map(String));
      for (const batch of result[3] ?? []) {
        for (const cell of cellsOf(decode(batch))) {
          if (row.push(cell) < columns.length) continue;
          rows.push(row);
          row = [];
        }
      }
    }
    return {columns, rows};
  }

  /** What is wrong with the loaded trace: a name and a count in each row. */
  problems() {
    return this.query(IMPORT_PROBLEMS);
  }
}

module.exports = {TraceProcessor};
