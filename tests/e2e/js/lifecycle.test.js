import assert from 'node:assert/strict'
import { test } from 'node:test'

import { Sandbox } from 'e2b'

import { allow, create, eventually, run, sandboxTest, spawn } from './harness.js'

sandboxTest('reattached output flows after every resume', async (sandbox) => {
  const { pid } = await spawn(sandbox, 'cat', { stdin: true })
  for (let turn = 0; turn < 6; turn++) {
    assert.equal(await sandbox.pause(), true)
    assert.equal(await sandbox.isRunning(), false)
    await sandbox.connect()
    const handle = await sandbox.commands.connect(pid, { timeoutMs: 0 })
    const sent = ['x'.repeat(65536), `line ${turn}\n`]
    for (const text of sent) await sandbox.commands.sendStdin(pid, text)
    await eventually(() => handle.stdout === sent.join(''))
  }
})

sandboxTest('forks and snapshots carry memory and disk', async (sandbox) => {
  await run(sandbox, 'echo saved | tee f >/dev/shm/f')
  const { snapshotId } = await sandbox.createSnapshot({ name: 'from-js' })
  const forks = await sandbox.fork({ count: 2, timeoutMs: allow(600) })
  for (const clone of [...forks, await Sandbox.create(snapshotId)]) {
    assert.equal((await run(clone, 'cat f /dev/shm/f')).stdout, 'saved\nsaved\n')
    await clone.kill()
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true)
})

test('a timeout pauses, and a command resumes', async (context) => {
  const sandbox = await create(context, { lifecycle: { onTimeout: 'pause', autoResume: true } })
  await sandbox.setTimeout(1000)
  await eventually(async () => (await sandbox.getInfo()).state === 'paused')
  assert.equal((await run(sandbox, 'echo awake')).stdout, 'awake\n')
  assert.equal((await sandbox.getMetrics())[0].cpuCount, 2)
})
