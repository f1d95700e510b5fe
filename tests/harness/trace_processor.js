// Runs SQL in Perfetto's trace processor: node trace_processor.js BUNDLE_FOLDER TRACE SQL...
// Prints, as JSON, the rows of each statement. The processor is built as a web worker.
"use strict";

const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, trace, ...statements] = process.argv.slice(2);
const [APPEND, FINISH, QUERY] = [1, 2, 3];

function varint(number) {
  return number < 128 ? [number] : [(number % 128) | 128, ...varint(Math.floor(number / 128))];
}

function bytesField(field, bytes) {
  return Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(bytes.length)]), bytes]);
}

function takeVarint(input) {
  let number = 0n;
  for (let shift = 0n, more = true; more; shift += 7n) {
    const byte = input.bytes[input.at++];
    number |= BigInt(byte & 127) << shift;
    more = byte > 127;
  }
  return Number(BigInt.asIntN(64, number));
}

function varints(bytes) {
  const numbers = [];
  for (const input = { bytes, at: 0 }; input.at < bytes.length; ) numbers.push(takeVarint(input));
  return numbers;
}

// Returns the values of one field of a message.
function fieldsOf(bytes, wanted) {
  const values = [];
  for (const input = { bytes, at: 0 }; input.at < bytes.length; ) {
    const tag = takeVarint(input);
    const number = takeVarint(input);
    const value = tag % 8 === 2 ? bytes.subarray(input.at, (input.at += number)) : number;
    if (tag >> 3 === wanted) values.push(value);
  }
  return values;
}

function cellsOf(batch) {
  const [types, integers, reals, texts] = [1, 2, 3, 5].map((field) =>
    Buffer.concat(fieldsOf(batch, field)),
  );
  const sources = {
    2: varints(integers),
    3: Array.from({ length: reals.length / 8 }, (_, i) => reals.readDoubleLE(8 * i)),
    4: texts.toString().split("\0"),
  };
  const taken = { 2: 0, 3: 0, 4: 0 };
  return varints(types).map((type) => (type in sources ? sources[type][taken[type]++] : null));
}

function rowsOf(replies) {
  const results = replies.flatMap((reply) => fieldsOf(reply, 203));
  const failure = Buffer.concat(results.flatMap((result) => fieldsOf(result, 2))).toString();
  if (failure) throw new Error(failure);
  const width = fieldsOf(results[0], 1).length;
  const cells = results.flatMap((result) => fieldsOf(result, 3)).flatMap(cellsOf);
  return Array.from({ length: cells.length / width }, (_, i) =>
    cells.slice(i * width, (i + 1) * width),
  );
}

function startWorker() {
  globalThis.self = globalThis;
  globalThis.importScripts = () => {};
  globalThis.location = { href: "" };
  globalThis.XMLHttpRequest = class {
    open() {}
    send() {
      this.response = fs.readFileSync(path.join(folder, "trace_processor.wasm"));
    }
  };
  console.log = console.warn = console.error;
  vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));
}

function run() {
  const received = [];
  const port = { postMessage: (bytes) => received.push(Buffer.from(bytes)) };
  globalThis.onmessage({ data: port });
  let sequence = 0;
  function call(method, argument = Buffer.alloc(0)) {
    const header = Buffer.from([8, ...varint(sequence++), 16, method]);
    port.onmessage({ data: new Uint8Array(bytesField(1, Buffer.concat([header, argument]))) });
    return fieldsOf(Buffer.concat(received.splice(0)), 1);
  }

  const [appended] = call(APPEND, bytesField(101, fs.readFileSync(trace)));
  const failures = fieldsOf(appended, 201).flatMap((result) => fieldsOf(result, 2));
  if (failures.length) throw new Error(failures.toString());
  call(FINISH);
  const answers = statements.map((sql) =>
    rowsOf(call(QUERY, bytesField(103, bytesField(1, Buffer.from(sql))))),
  );
  process.stdout.write(JSON.stringify(answers));
}

startWorker();
setTimeout(run);
