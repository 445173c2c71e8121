'use strict';
// Keeps the trace named by its argument loaded, and answers the testbed's requests.
//
// Lines hold tab-separated fields, in which %, tabs and line ends are percent-encoded.
// A request is `check`, or `query` and the SQL. The load and each request get one reply: either
// `error` and a message, or the number of rows and the column names, then a line for each row.
// A cell starts with its type: n(ull), i(nteger), r(eal) or t(ext).

const readline = require('node:readline');
const {engineDir} = require('./install.js');
const {TraceProcessor} = require('./processor.js');

/** @import {Cell, Result} from './processor.js' */

/** @param {string[]} fields */
function line(fields) {
  return `${fields.map((field) => field.replace(/[%\t\n\r]/g, encodeURIComponent)).join('\t')}\n`;
}

/** @param {Cell} cell */
function typed(cell) {
  if (cell === null) return 'n';
  if (typeof cell === 'string') return `t${cell}`;
  return `${typeof cell === 'bigint' ? 'i' : 'r'}${cell}`;
}

/** @param {() => Result} action */
function reply(action) {
  try {
    const {columns, rows} = action();
    const lines = [[String(rows.length), ...columns], ...rows.map((row) => row.map(typed))];
    process.stdout.write(lines.map(line).join(''));
  } catch (error) {
    process.stdout.write(line(['error', error instanceof Error ? error.message : String(error)]));
  }
}

async function main() {
  const processor = await TraceProcessor.start(engineDir(), process.argv[2], () => {});
  reply(() => {
    processor.load(process.argv[2]);
    return {columns: [], rows: []};
  });
  for await (const request of readline.createInterface({input: process.stdin})) {
    const [verb, sql] = request.split('\t').map(decodeURIComponent);
    reply(() => (verb === 'check' ? processor.problems() : processor.query(sql)));
  }
}

main();
