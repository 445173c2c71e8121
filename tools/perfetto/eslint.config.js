'use strict';

const js = require('@eslint/js');
const globals = require('globals');

module.exports = [
  js.configs.recommended,
  {
    // Some functions are sent to the browser and run there.
    languageOptions: {sourceType: 'commonjs', globals: {...globals.node, ...globals.browser}},
    rules: {eqeqeq: 'error', 'no-var': 'error', 'prefer-const': 'error', strict: 'error'},
  },
];
