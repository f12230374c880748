// The JavaScript and TypeScript kernel. berth_interpreter/piped.py describes its protocol.
import { writeFileSync } from 'node:fs'
import { Session } from 'node:inspector/promises'
import { createRequire } from 'node:module'
import { Socket } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { pathToFileURL } from 'node:url'
import { inspect, types } from 'node:util'
import vm from 'node:vm'

import { IMPORT, rewriteModules, stripTypes } from './compile.js'

const GLOBAL_PACKAGES = '/usr/local/lib'
const typescript = process.argv[2] === 'typescript'
const [requests, replies] = process.env.BERTH_PIPES.split(' ').map(Number)
const session = new Session()
let failCell = null

function reply(type, content = {}) {
  writeFileSync(replies, `${JSON.stringify([type, content])}\n`)
}

/** Cells load modules as a file in the context's folder would, and then from `npm install -g`. */
function provideModules() {
  const filename = join(process.cwd(), 'cell.js')
  const local = createRequire(filename)
  const installed = createRequire(join(GLOBAL_PACKAGES, 'cell.js'))
  const load = vm.runInThisContext('(name, options) => import(name, options)', {
    filename,
    importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
  })
  const finds = (loader, name) => {
    try {
      return Boolean(loader.resolve(name))
    } catch {
      return false
    }
  }
  const isGlobal = (name) => !finds(local, name) && finds(installed, name)
  globalThis.require = Object.assign((name) => (isGlobal(name) ? installed : local)(name), local)
  globalThis[IMPORT] = (name, options) =>
    load(isGlobal(name) ? pathToFileURL(installed.resolve(name)) : name, options)
}

/** The value that the inspector's handle stands for, in an array so that it is not awaited. */
async function unwrap({ objectId, value, unserializableValue }) {
  if (!objectId) return [unserializableValue ? vm.runInThisContext(unserializableValue) : value]
  await session.post('Runtime.callFunctionOn', {
    objectId,
    functionDeclaration: 'function () { "use strict"; globalThis.__value = this }',
  })
  const unwrapped = [globalThis.__value]
  delete globalThis.__value
  await session.post('Runtime.releaseObject', { objectId })
  return unwrapped
}

// Only the inspector offers REPL mode, in which `let` and `const` can be declared again.
async function evaluate(code) {
  const expression = `${rewriteModules(typescript ? stripTypes(code) : code)}\n//# sourceURL=cell`
  globalThis.__start = () => session.post('Runtime.evaluate', { expression, replMode: true })
  const { result, exceptionDetails } = await vm.runInThisContext('__start()', {
    breakOnSigint: true,
  })
  const [value] = await unwrap(exceptionDetails?.exception ?? result)
  if (exceptionDetails) throw value
  return value
}

function describe(value) {
  const whole = typeof value === 'string' ? { breakLength: Infinity, maxStringLength: null } : {}
  const data = { 'text/plain': inspect(value, whole) }
  if (Array.isArray(value) || value?.constructor === Object) {
    try {
      data['application/json'] = JSON.parse(JSON.stringify(value))
    } catch {
      // It has a cycle or a BigInt, so the text must do.
    }
  }
  return data
}

function describeError(error) {
  if (!types.isNativeError(error) && !(error instanceof Error)) {
    return { ename: 'Error', evalue: typeof error === 'string' ? error : inspect(error) }
  }
  const lines = String(error.stack).split('\n')
  const ours = lines.findIndex((line) => /^\s+at .*(node:inspector|\/berth\/)/.test(line))
  const traceback = ours < 0 ? lines : lines.slice(0, ours)
  return { ename: String(error.name), evalue: String(error.message), traceback }
}

function assign(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value === null) delete process.env[name]
    else process.env[name] = value
  }
}

async function run({ code, lasting, temporary }) {
  assign(lasting)
  const earlier = Object.keys(temporary).map((name) => [name, process.env[name] ?? null])
  assign(temporary)
  try {
    const value = await new Promise((resolve, reject) => {
      failCell = reject
      evaluate(code).then(resolve, reject)
    })
    if (value !== undefined) reply('execute_result', { data: describe(value) })
  } catch (error) {
    reply('error', describeError(error))
  }
  assign(Object.fromEntries(earlier))
  // By then, Node has reported the promises that the cell left rejected.
  await new Promise(setImmediate)
  reply('done')
}

delete process.env.BERTH_PIPES
session.connect()
provideModules()
// All that a cell printed must be in the pipe before its end is reported.
for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true)
process.on('SIGINT', () => failCell?.(new Error('The run was interrupted')))
process.on('uncaughtException', (error) => console.error('Uncaught', error))

reply('done')
for await (const line of createInterface(new Socket({ fd: requests, writable: false }))) {
  await run(JSON.parse(line))
}
