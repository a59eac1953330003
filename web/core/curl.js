// Prints a Call as a command for a POSIX shell.

import { connection } from './api.js';

/** @param {string} word */
function quote(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`;
}

/**
 * curl takes "-" for standard input or output.
 * @param {string} name
 */
function localPath(name) {
  return name.startsWith('-') ? `./${name}` : name;
}

/**
 * Inside -F, curl has a syntax of its own, in which commas, semicolons and quotes have a meaning.
 * @param {[string, File]} part
 */
function formArgument([field, file]) {
  const path = localPath(file.name);
  return `${field}=@${/^[\w./-]+$/.test(path) ? path : `"${path.replace(/["\\]/g, '\\$&')}"`}`;
}

/** @param {import('./api.js').Call} call */
export function curlCommand(call) {
  const hasBody = call.json !== undefined || call.file || call.parts;
  const options = [
    call.method && call.method !== (hasBody ? 'POST' : 'GET') && `-X ${call.method}`,
    connection.token && '-H "Authorization: Bearer $TOKEN"',
    call.accept && `-H ${quote(`Accept: ${call.accept}`)}`,
    call.saveAs && `-o ${quote(localPath(call.saveAs))}`,
    call.file && `--data-binary ${quote(`@${localPath(call.file.name)}`)}`,
    ...(call.parts || []).map(part => `-F ${quote(formArgument(part))}`),
    call.json !== undefined && `--data-raw ${quote(call.json)}`,
  ];
  return ['curl', quote(new URL(call.path, location.href).href), ...options.filter(Boolean)].join(' ');
}
