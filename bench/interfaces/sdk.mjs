// Times the calls of E2B's JavaScript SDK that javascript.py asks for. With no verb, it lists them.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { createInterface } from 'node:readline'

const require = createRequire(new URL('../../tests/e2e/js/', import.meta.url))
const { Sandbox, Secret, Template } = require('e2b')
const { Sandbox: Interpreter } = require('@e2b/code-interpreter')

const [sandboxId, inputs, lifetimeSeconds] = process.argv.slice(2)
const timeoutMs = lifetimeSeconds * 1000
const sandbox = await Sandbox.connect(sandboxId, { timeoutMs })
const interpreter = await Interpreter.connect(sandboxId, { timeoutMs })

const contents = new Map()
const load = (path) =>
  contents.getOrInsertComputed(path, () => new Blob([readFileSync(`${inputs}/${path}`)]))

let shell, watch, screen, onOutput
function show(text) {
  screen += text
  onOutput?.()
}
async function waitFor(text) {
  while (!screen.includes(text)) await new Promise((resolve) => (onOutput = resolve))
}

const verbs = {
  create: async () => (await Sandbox.create({ timeoutMs })).sandboxId,
  fork: async (count) =>
    (await sandbox.fork({ count: Number(count), timeoutMs })).map((one) => one.sandboxId).join(),
  kill: (ids) => Promise.all(ids.split(',').map((id) => Sandbox.kill(id))),
  info: () => sandbox.getInfo(),
  async list() {
    const found = []
    for (const pages = Sandbox.list(); pages.hasNext; ) found.push(...(await pages.nextItems()))
    return found
  },
  set_timeout: () => sandbox.setTimeout(timeoutMs),
  metrics: () => sandbox.getMetrics(),
  pause: () => sandbox.pause(),
  resume: async () => (await sandbox.connect({ timeoutMs })).sandboxId,
  snapshot: async () => (await sandbox.createSnapshot()).snapshotId,
  delete_snapshot: (id) => Sandbox.deleteSnapshot(id),
  run: async (line) => (await sandbox.commands.run(line)).stdout,
  run_code: async (code) => (await interpreter.runCode(code)).text,
  write: (path) => sandbox.files.write(path, load(path)),
  read: (path) => sandbox.files.read(path),
  list_folder: (path) => sandbox.files.list(path),
  async fetch(port) {
    const headers = { 'E2b-Sandbox-Id': sandboxId, 'E2b-Sandbox-Port': port }
    return (await fetch(process.env.E2B_SANDBOX_URL, { headers })).text()
  },
  async open_terminal() {
    screen = ''
    const onData = (bytes) => show(Buffer.from(bytes))
    shell = await sandbox.pty.create({ rows: 24, cols: 80, onData })
    await waitFor('$ ')
  },
  press: (key) => Promise.all([sandbox.pty.sendInput(shell.pid, Buffer.from(key)), waitFor(key)]),
  close_terminal: () => Promise.allSettled([shell.kill(), shell.wait()]),
  async open_watch(folder) {
    screen = ''
    watch = await sandbox.files.watchDir(folder, (event) => show(`${folder}/${event.name}`))
  },
  write_watched: (path) => Promise.all([verbs.write(path), waitFor(path)]),
  close_watch: () => watch.stop(),
  build_template(name) {
    const folder = `${inputs}/${name}`
    const template = Template({ fileContextPath: folder }).fromDockerfile(`${folder}/Dockerfile`)
    return Template.build(template, name)
  },
  template_exists: (name) => Template.exists(name),
  list_templates: () => Template.list().nextItems(),
  set_secret: (name) => Secret.create(name, 'a value'),
  list_secrets: () => Secret.list().nextItems(),
  delete_secret: (name) => Secret.destroy(name),
}

const text = (result) => (typeof result === 'string' ? result : JSON.stringify(result ?? ''))

for await (const line of createInterface({ input: process.stdin })) {
  const [verb, values] = JSON.parse(line)
  if (!verb) {
    console.log(JSON.stringify(Object.keys(verbs)))
    continue
  }
  const started = performance.now()
  const results = await Promise.all(values.map((value) => verbs[verb](value)))
  const seconds = (performance.now() - started) / 1000
  console.log(JSON.stringify([seconds, results.map(text)]))
}
