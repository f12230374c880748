import assert from 'node:assert/strict'
import { createHash, randomBytes } from 'node:crypto'

import { FileNotFoundError, FileType, InvalidArgumentError } from 'e2b'

import { allow, eventually, run, sandboxTest, sized } from './harness.js'

const forms = {
  multipart: { useOctetStream: false },
  'octet-stream': { useOctetStream: true },
  gzip: { gzip: true },
}

for (const [name, form] of Object.entries(forms)) {
  sandboxTest(`files come back the same: ${name}`, async (sandbox) => {
    for (const size of [20_000, 0, 3 << 20]) {
      const data = randomBytes(size)
      const { path } = await sandbox.files.write('dir/f', new Blob([data]), form)
      assert.equal(path, '/home/user/dir/f')
      assert.ok(data.equals(await sandbox.files.read(path, { format: 'bytes' })))
    }
  })

  sandboxTest(`several files keep their whole paths: ${name}`, async (sandbox) => {
    const paths = ['/tmp/a/b/c', 'with space+plus', '日本語/é', '100%25 & more?#', 'back\\slash']
    const entries = paths.map((path) => ({ path, data: path }))
    await sandbox.files.write(entries, form)
    assert.deepEqual(await Promise.all(paths.map((path) => sandbox.files.read(path))), paths)
  })
}

sandboxTest('a large stream passes both ways', async (sandbox) => {
  const sent = createHash('sha256')
  function* blocks() {
    for (let index = 0; index < sized(32, 2048); index++) {
      const block = Buffer.alloc(1 << 20, randomBytes(1024))
      sent.update(block)
      yield block
    }
  }
  await sandbox.files.write('big', ReadableStream.from(blocks()))
  const received = createHash('sha256')
  for await (const piece of await sandbox.files.read('big', { format: 'stream' })) {
    received.update(piece)
  }
  assert.equal(received.digest('hex'), sent.digest('hex'))
})

sandboxTest('files are described, listed, moved and removed', async (sandbox) => {
  await sandbox.files.write('d/a', 'four', { metadata: { kind: 'note' } })
  await sandbox.files.rename('d/a', 'd/b')
  const [{ name, type, size, mode, owner, metadata }] = await sandbox.files.list('d')
  assert.deepEqual(
    [name, type, size, mode, owner, { ...metadata }],
    ['b', FileType.FILE, 4, 0o644, 'user', { kind: 'note' }],
  )
  await assert.rejects(sandbox.files.read('d'), InvalidArgumentError)
  await sandbox.files.remove('d')
  assert.equal(await sandbox.files.exists('d'), false)
  await assert.rejects(sandbox.files.getInfo('d'), FileNotFoundError)
})

sandboxTest('new directories belong to the caller', async (sandbox) => {
  assert.equal(await sandbox.files.makeDir('/logs/agent'), true)
  assert.equal(await sandbox.files.makeDir('/logs/agent'), false)
  await sandbox.files.write('/logs/a/b/f', 'x')
  const { stdout } = await run(sandbox, 'touch /logs/agent/x && rm -r /logs/a && ls /logs')
  assert.equal(stdout, 'agent\n')
})

sandboxTest('a recursive watcher covers directories made later', async (sandbox) => {
  const events = []
  const onEvent = ({ name, type }) => void events.push(`${type} ${name}`)
  const options = { recursive: true, timeoutMs: allow(60) }
  const watcher = await sandbox.files.watchDir('/tmp', onEvent, options)
  await sandbox.files.makeDir('/tmp/new')
  await sandbox.files.write('/tmp/new/f', 'x')
  await eventually(() => events.includes('write new/f'))
  await watcher.stop()
  assert.deepEqual(events.slice(-3), ['create new/f', 'chmod new/f', 'write new/f'])
})

sandboxTest('signed URLs upload, download and expire', async (sandbox) => {
  const body = new FormData()
  body.append('file', new Blob(['signed']))
  assert.equal((await fetch(await sandbox.uploadUrl('a b'), { method: 'POST', body })).status, 200)
  assert.equal(await (await fetch(await sandbox.downloadUrl('a b'))).text(), 'signed')
  const expired = await fetch(await sandbox.downloadUrl('a b', { useSignatureExpiration: -10 }))
  assert.deepEqual(await expired.json(), { code: 401, message: 'signature is already expired' })
})
