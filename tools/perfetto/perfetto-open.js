#!/usr/bin/env node
'use strict';

const USAGE = `usage: perfetto-open.js ROCFETTO TRACE

Runs \`ROCFETTO open TRACE\` for a copy of the Perfetto UI on loopback, follows the link that it
prints in headless Chromium, and prints how many slices the UI then has. All other requests of the
page are blocked.

Exit status: 0 success, 1 the trace did not load or the command did not end well, 2 usage.`;

const {spawn} = require('node:child_process');
const {once} = require('node:events');
const {withUi, traceLoaded} = require('./lib/browser.js');

/** @import {Readable} from 'node:stream' */

const TRACE_ORIGIN = 'http://127.0.0.1:9001';

/**
 * @param {Readable} output
 * @returns {Promise<string>}
 */
function printedLink(output) {
  return new Promise((resolve, reject) => {
    let text = '';
    output.on('data', (data) => {
      text += data;
      const link = /(\S+#!\S+)\n/.exec(text);
      if (link) resolve(link[1]);
    });
    output.on('end', () => reject(new Error('the command printed no link')));
  });
}

/** Runs in the page. */
async function countSlices() {
  const result = await window.app.trace.engine.query('SELECT count(*) AS n FROM slice');
  return Number(result.iter({}).get('n'));
}

/**
 * @param {string} rocfetto
 * @param {string} trace
 */
function main(rocfetto, trace) {
  return withUi({origins: [TRACE_ORIGIN]}, async (page, origin) => {
    const server = spawn(rocfetto, ['open', trace, '--no-browser', '--ui', origin],
      {stdio: ['ignore', 'pipe', 'inherit']});
    const ended = once(server, 'exit');
    try {
      await page.goto(await printedLink(server.stdout));
      await traceLoaded(page);
      console.log(await page.evaluate(countSlices));
      const [status] = await ended;
      if (status !== 0) throw new Error(`the command ended with ${status}`);
    } finally {
      server.kill();
    }
  });
}

if (process.argv.length === 4) {
  main(process.argv[2], process.argv[3]).catch((error) => {
    console.error(`perfetto-open: ${error.message}`);
    process.exitCode = 1;
  });
} else {
  console.error(USAGE);
  process.exitCode = 2;
}
