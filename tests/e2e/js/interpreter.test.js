import assert from 'node:assert/strict'
import { test } from 'node:test'

import { Sandbox, TimeoutError } from '@e2b/code-interpreter'

import { allow } from './harness.js'

function interpreterTest(name, body) {
  test(name, async (context) => {
    const sandbox = await Sandbox.create({
      timeoutMs: allow(3600),
      requestTimeoutMs: allow(60),
      envs: { A: 'sandbox' },
    })
    context.after(() => sandbox.kill())
    await body(sandbox, (code, options) =>
      sandbox.runCode(code, { timeoutMs: allow(60), ...options }),
    )
  })
}

interpreterTest('output, results and errors reach their callbacks', async (_, run) => {
  const seen = []
  await run("print('é😀' * 100_000); display([1]); 1 / 0", {
    onStdout: ({ line }) => seen.push(line),
    onResult: ({ json }) => seen.push(` ${json}`),
    onError: ({ name }) => seen.push(` ${name}`),
  })
  assert.equal(seen.join(''), `${'é😀'.repeat(100_000)}\n 1 ZeroDivisionError`)
})

interpreterTest('a figure comes as a picture and as a chart', async (_, run) => {
  const { results } = await run('import matplotlib.pyplot as p; p.scatter([1], [2]); p.show()')
  assert.ok(results[0].png)
  assert.equal(results[0].chart.type, 'scatter')
  assert.deepEqual(results[0].chart.elements[0].points, [[1, 2]])
})

interpreterTest('a context has its own language, folder and state', async (sandbox, run) => {
  const context = await sandbox.createCodeContext({ language: 'ts', cwd: '/tmp' })
  await run('const seen: string[] = [process.env.A!]', { context, envs: { A: 'run' } })
  const { results } = await run('[...seen, process.env.A, process.cwd()]', { context })
  assert.deepEqual(results[0].json, ['run', 'sandbox', '/tmp'])

  await sandbox.restartCodeContext(context)
  assert.equal((await run('seen', { context })).error.name, 'ReferenceError')
  await sandbox.removeCodeContext(context)
  assert.equal((await sandbox.listCodeContexts()).length, 2)
})

interpreterTest('a timeout interrupts the run and keeps the state', async (_, run) => {
  await run('x = 1')
  await assert.rejects(run('while True: pass', { timeoutMs: 1000 }), TimeoutError)
  assert.equal((await run('x')).text, '1')
})
