// The server that these are given pulls `debian` from a registry of the tests' own.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join } from 'node:path'
import { test } from 'node:test'

import { BuildError, Sandbox, Template } from 'e2b'

import { allow, eventually, run } from './harness.js'

const unique = () => `js-${randomUUID()}`

/** A folder with these files, which is removed when the test ends. */
function folderWith(context, files) {
  const folder = mkdtempSync(join(tmpdir(), 'berth-context-'))
  context.after(() => rmSync(folder, { recursive: true }))
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true })
    writeFileSync(join(folder, name), text, { mode: text.startsWith('#!') ? 0o755 : 0o644 })
  }
  return folder
}

/** What a command prints in a new sandbox of the template. */
async function outputIn(template, command) {
  const sandbox = await Sandbox.create(template, { requestTimeoutMs: allow(60) })
  try {
    return (await run(sandbox, command)).stdout
  } finally {
    await sandbox.kill()
  }
}

test('files are copied, the log is live, and a rebuild comes from the cache', async (context) => {
  const long = `${'n'.repeat(150)} 文件`
  const folder = folderWith(context, {
    'app/tool': '#!/bin/sh\necho tool $A\n',
    'app/.hidden': unique(),
    [`app/deep/${long}`]: 'long\n',
  })
  symlinkSync('tool', join(folder, 'app/link'))
  const template = Template({ fileContextPath: folder })
    .fromImage('debian')
    .setEnvs({ A: 'b' })
    .setWorkdir('/app')
    .copy('app/', '.')
    .runCmd('./link')
    .setStartCmd('echo started >started', 'until [ -s started ]; do sleep 0.05; done')

  const name = unique()
  async function build() {
    const log = []
    await Template.build(template, name, { onBuildLogs: ({ message }) => log.push(message) })
    return log
  }

  assert.equal(await Template.exists(name), false)
  const first = await build()
  assert.ok(first.includes('[4/4] RUN ./link') && first.includes('tool b'), first.join('\n'))
  assert.equal(await Template.exists(name), true)
  const second = await build()
  assert.ok(second.includes('[4/4] CACHED RUN ./link'), second.join('\n'))
  assert.match(second.join('\n'), /Skipping upload/)
  assert.equal(
    await outputIn(name, `test -f .hidden && readlink link && cat started 'deep/${long}'`),
    'tool\nstarted\nlong\n',
  )
})

test('a Dockerfile with CRLF and a byte-order mark builds as in Docker', async (context) => {
  const lines = [
    '\ufeffFROM debian',
    'ENV A=one \\',
    '    B="two words"',
    'RUN echo $A \\',
    '    $B >/continued',
    'RUN cat <<EOF >/heredoc',
    'keeps its ending',
    'EOF',
    '',
  ]
  const folder = folderWith(context, { Dockerfile: lines.join('\r\n') })
  const name = unique()
  await Template.build(Template().fromDockerfile(join(folder, 'Dockerfile')), name)
  assert.equal(
    await outputIn(name, 'echo "$(whoami) $PWD $B"; cat /continued /heredoc'),
    'user /home/user two words\none two words\nkeeps its ending\r\n',
  )
})

test('a build runs in the background, and its tags can be moved', async () => {
  const name = unique()
  const template = Template().fromImage('debian').runCmd('echo one >version')
  const build = await Template.buildInBackground(template, `${name}:v1`, { memoryMB: 512 })
  await eventually(async () => (await Template.getBuildStatus(build)).status === 'ready')
  assert.equal((await Template.assignTags(`${name}:v1`, 'stable')).buildId, build.buildId)
  await Template.removeTags(name, 'v1')
  const tags = await Template.getTags(build.templateId)
  assert.deepEqual(
    tags.map(({ tag, buildId }) => [tag, buildId]),
    [['stable', build.buildId]],
  )
  assert.equal(await outputIn(`${name}:stable`, 'cat version'), 'one\n')
})

test('a failing step is thrown with its output', async () => {
  const template = Template().fromImage('debian').runCmd('echo $((6 * 7))th; exit 3')
  await assert.rejects(
    Template.build(template, unique()),
    (error) => error instanceof BuildError && /42th/.test(error.message),
  )
})
