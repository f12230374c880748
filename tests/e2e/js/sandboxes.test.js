import assert from 'node:assert/strict'
import { test } from 'node:test'

import {
  AuthenticationError,
  Sandbox,
  SandboxNotFoundError,
  SandboxNotRunningError,
  Template,
} from 'e2b'

import { allow, create, eventually, run, sandboxTest, spawn } from './harness.js'

test('a sandbox has the settings that it was created with', async (context) => {
  const options = { metadata: { a: 'b' }, envs: { C: 'd' }, timeoutMs: 1_234_000 }
  const { sandboxId } = await create(context, options)
  const sandbox = await Sandbox.connect(sandboxId)
  const info = await sandbox.getInfo()
  assert.deepEqual([info.state, info.templateId, info.metadata], ['running', 'base', { a: 'b' }])
  assert.equal(info.endAt - info.startedAt, 1_234_000)
  assert.equal((await run(sandbox, 'echo $C')).stdout, 'd\n')
})

test('forty creates at once all succeed', async (context) => {
  const made = await Promise.all(Array.from({ length: 40 }, () => create(context)))
  assert.equal(new Set(made.map(({ sandboxId }) => sandboxId)).size, 40)
})

test('a filtered list comes in pages', async (context) => {
  const metadata = { 'a b': 'c&d%' }
  const wanted = await Promise.all([1, 2, 3].map(() => create(context, { metadata })))
  await create(context)
  const paginator = Sandbox.list({ query: { metadata }, limit: 2 })
  const pages = []
  while (paginator.hasNext) pages.push(await paginator.nextItems())
  const ids = (sandboxes) => sandboxes.map(({ sandboxId }) => sandboxId).sort()
  assert.equal(pages.length, 2)
  assert.deepEqual(ids(pages.flat()), ids(wanted))
})

sandboxTest('kill cuts a running command, and every view agrees', async (sandbox) => {
  const handle = await spawn(sandbox, 'sleep infinity')
  const cut = assert.rejects(handle.wait(), SandboxNotRunningError)
  assert.equal(await Sandbox.kill(sandbox.sandboxId), true)
  await cut
  assert.equal(await sandbox.isRunning(), false)
  assert.equal(await Sandbox.kill(sandbox.sandboxId), false)
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError)
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError)
})

sandboxTest('a sandbox expires after a shortened timeout', async (sandbox) => {
  await sandbox.setTimeout(allow(2))
  assert.equal(await sandbox.isRunning(), true)
  await eventually(async () => !(await sandbox.isRunning()))
})

test('a feature that is not built yet names itself', async () => {
  await assert.rejects(Sandbox.create('mcp-gateway'), /MCP gateway/)
})

test('templates are looked up', async () => {
  assert.equal(await Template.exists('base'), true)
  assert.equal(await Template.exists('unknown'), false)
  await assert.rejects(Sandbox.create('unknown'), /does not exist/)
})

test('a wrong key is refused', async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${'0'.repeat(40)}` }), AuthenticationError)
})
