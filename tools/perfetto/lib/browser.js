'use strict';
// Serves the Perfetto UI on loopback and drives it in headless Chromium.

const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const install = require('./install.js');

/** @import {AddressInfo} from 'node:net' */
/** @import {Page} from 'playwright-core' */

/**
 * @typedef {object} UiOptions
 * @property {string} [trace] A file that the UI opens by itself.
 * @property {{width: number, height: number}} [viewport]
 * @property {string[]} [origins] Other origins on 127.0.0.1 that the page may reach.
 */

const TIMEOUT_MS = 300_000;

/** @type {Record<string, string>} */
const TYPES = {
  '.css': 'text/css', '.html': 'text/html', '.js': 'text/javascript', '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

/**
 * @param {string | undefined} trace
 * @returns {Promise<http.Server>}
 */
function serve(trace) {
  const root = install.uiRoot();
  /** @type {Record<string, string | undefined>} */
  const routes = {'/': path.join(root, 'index.html'), '/localtrace': trace};
  const server = http.createServer((request, response) => {
    const {pathname} = new URL(request.url ?? '/', 'http://localhost');
    // This build of the UI opens /localtrace by itself if /vizviewer_info answers.
    if (trace && pathname === '/vizviewer_info') return response.end('{}');
    const file = routes[pathname] ?? path.join(root, pathname);
    const stat = fs.statSync(file, {throwIfNoEntry: false});
    if (!stat?.isFile()) return response.writeHead(404).end();
    response.writeHead(200, {
      'Content-Type': TYPES[path.extname(file)] ?? 'application/octet-stream',
      'Content-Length': stat.size,
    });
    return fs.createReadStream(file).pipe(response);
  });
  return new Promise((resolve) => server.listen(0, '127.0.0.1', () => resolve(server)));
}

/**
 * Calls `use` with a blank page and the origin of the UI. All other requests are blocked.
 * @template T
 * @param {UiOptions} options
 * @param {(page: Page, origin: string) => Promise<T>} use
 * @returns {Promise<T>}
 */
async function withUi({trace, viewport, origins = []}, use) {
  const browser = await install.playwright().chromium.launch({
    executablePath: install.chromium(),
    args: ['--disable-gpu', '--disable-quic', '--no-proxy-server',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
  let server;
  try {
    server = await serve(trace);
    const origin = `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
    const allowed = [origin, ...origins];
    const context = await browser.newContext({viewport, serviceWorkers: 'block'});
    await context.route((url) => !allowed.includes(url.origin), (route) => route.abort());
    await context.routeWebSocket(() => true, (socket) => socket.close());
    await context.addInitScript(() => localStorage.setItem('cookieAck', 'true'));
    const page = await context.newPage();
    page.setDefaultTimeout(TIMEOUT_MS);
    return await use(page, origin);
  } finally {
    await browser.close();
    server?.close();
  }
}

/**
 * Runs in the page.
 * @returns {{error?: string} | undefined}
 */
function loadOutcome() {
  const dialog = document.querySelector('.pf-modal-dialog');
  if (dialog instanceof HTMLElement) return {error: dialog.innerText};
  return window.app?.trace && !window.app.isLoadingTrace ? {} : undefined;
}

/**
 * Waits until the UI shows a trace, and throws if it shows a dialog instead.
 * @param {Page} page
 */
async function traceLoaded(page) {
  const error = (await (await page.waitForFunction(loadOutcome)).jsonValue())?.error;
  if (error !== undefined) throw new Error(`the UI says: ${error.slice(0, 600)}`);
}

/**
 * Waits until the UI has nothing left to query or draw.
 * @param {Page} page
 */
function settled(page) {
  return page.evaluate(() => window.waitForPerfettoIdle());
}

module.exports = {withUi, traceLoaded, settled};
