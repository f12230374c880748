import assert from 'node:assert/strict'

import { CommandExitError, NotFoundError, TimeoutError } from 'e2b'

import { allow, count, eventually, numbers, run, sandboxTest, sized, spawn } from './harness.js'

sandboxTest('no output is lost with twenty commands at once', async (sandbox) => {
  const expected = numbers(50_000, '\n')
  const worker = async () => {
    for (let round = 0; round < sized(2, 25); round++) {
      const { stdout, stderr } = await run(sandbox, 'seq 1 50000; echo end >&2')
      assert.ok(stdout === expected, `${stdout.length} of ${expected.length} characters`)
      assert.equal(stderr, 'end\n')
    }
  }
  await Promise.all(Array.from({ length: 20 }, worker))
})

sandboxTest('a missing program exits with 127', async (sandbox) => {
  await assert.rejects(run(sandbox, 'no-such-tool'), { exitCode: 127, stderr: /not found/ })
})

sandboxTest('a command takes a user, a directory and variables', async (sandbox) => {
  const options = { user: 'root', cwd: '/tmp', envs: { WORD: '日本語' } }
  const { stdout } = await run(sandbox, 'echo $(id -un) $PWD $WORD', options)
  assert.equal(stdout, 'root /tmp 日本語\n')
})

sandboxTest('output arrives at once, and a quiet stream stays open', async (sandbox) => {
  const command = `echo a; read -r; sleep ${sized(1, 130)}; echo b`
  const handle = await spawn(sandbox, command, { stdin: true })
  await eventually(() => handle.stdout === 'a\n')
  await sandbox.commands.sendStdin(handle.pid, '\n')
  assert.equal((await handle.wait()).stdout, 'a\nb\n')
})

sandboxTest('a command ends when its pipes close', async (sandbox) => {
  const late = await run(sandbox, `(sleep ${allow(1) / 1000}; echo late) & echo early`)
  assert.equal(late.stdout, 'early\nlate\n')
  const detached = await run(sandbox, 'nohup sleep 30000 >/dev/null 2>&1 & echo started')
  assert.equal(detached.stdout, 'started\n')
})

sandboxTest('a timeout kills the children too', async (sandbox) => {
  const handle = await spawn(sandbox, 'sleep 90100 & wait', { timeoutMs: allow(3) })
  await eventually(async () => (await count(sandbox, 'sleep 90100')) === 1)
  await assert.rejects(handle.wait(), TimeoutError)
  await eventually(async () => (await count(sandbox, 'sleep 90100')) === 0)
})

sandboxTest('kill takes the children and settles the handle', async (sandbox) => {
  const handle = await spawn(sandbox, 'sleep 90100 & sleep 90100 & wait')
  await eventually(async () => (await count(sandbox, 'sleep 90100')) === 2)
  assert.equal(await handle.kill(), true)
  assert.equal(await count(sandbox, 'sleep 90100'), 0)
  await assert.rejects(handle.wait(), CommandExitError)
  assert.equal(await sandbox.commands.kill(handle.pid), false)
})

sandboxTest('a command outlives a disconnect and can be reattached', async (sandbox) => {
  const handle = await spawn(sandbox, 'cat', { stdin: true })
  await handle.disconnect()
  const [{ pid }] = await sandbox.commands.list()
  const again = await sandbox.commands.connect(pid, { timeoutMs: allow(60) })
  await sandbox.commands.sendStdin(pid, 'still here')
  await sandbox.commands.closeStdin(pid)
  assert.equal((await again.wait()).stdout, 'still here')
  await assert.rejects(sandbox.commands.connect(99_999), NotFoundError)
})

sandboxTest('streamed input is answered while the stream is open', async (sandbox) => {
  const handle = await spawn(sandbox, 'cat', { stdin: true })
  const input = sandbox.commands.streamInput(handle.pid, { timeoutMs: allow(60) })
  await input.send('one\n')
  await eventually(() => handle.stdout === 'one\n')
  await input.send('two\n')
  await input.close()
  await sandbox.commands.closeStdin(handle.pid)
  assert.equal((await handle.wait()).stdout, 'one\ntwo\n')
})

sandboxTest('a terminal resizes, interrupts and delivers everything', async (sandbox) => {
  let screen = ''
  const onData = (bytes) => void (screen += Buffer.from(bytes))
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData, timeoutMs: allow(60) })
  const type = (keys) => sandbox.pty.sendInput(terminal.pid, Buffer.from(keys))
  await eventually(() => screen.endsWith('$ '))

  await sandbox.pty.resize(terminal.pid, { cols: 120, rows: 40 })
  await type('stty size; sleep 99000\n')
  await eventually(async () => (await count(sandbox, 'sleep 99000')) === 1)
  await type('\x03')
  await eventually(async () => (await count(sandbox, 'sleep 99000')) === 0)
  await type('seq 9999; exit 3\n')

  await assert.rejects(terminal.wait(), { exitCode: 3 })
  assert.ok(screen.includes('40 120'))
  assert.ok(screen.includes(numbers(9999, '\r\n')))
})
