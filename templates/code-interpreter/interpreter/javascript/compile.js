// Turns a cell into a script: V8's REPL mode has top-level await, but neither modules nor types.
import { createRequire } from 'node:module'

import { parse } from 'acorn'
import { simple as walk } from 'acorn-walk'

/** The global that stands in for `import()`. */
export const IMPORT = '__import'

export function stripTypes(code) {
  const ts = createRequire(import.meta.url)('typescript')
  const { outputText, diagnostics } = ts.transpileModule(code, {
    compilerOptions: { target: 'es2022', module: 'preserve', verbatimModuleSyntax: true },
    reportDiagnostics: true,
  })
  if (diagnostics.length > 0) {
    throw new SyntaxError(ts.flattenDiagnosticMessageText(diagnostics[0].messageText, '\n'))
  }
  return outputText
}

function declareImports({ source, specifiers, attributes }) {
  const options = attributes.map(({ key, value }) => `${key.raw ?? key.name}: ${value.raw}`)
  const module = `await ${IMPORT}(${source.raw}, { with: { ${options} } })`
  const bindings = specifiers.map(({ type, local, imported }) => {
    if (type === 'ImportNamespaceSpecifier') return `${local.name} = ${module}`
    return `{ ${imported?.raw ?? imported?.name ?? 'default'}: ${local.name} } = ${module}`
  })
  return `const ${bindings.join(', ') || `{} = ${module}`};`
}

export function rewriteModules(code) {
  if (!/\b(import|export)\b/.test(code)) return code
  const edits = []
  const dropExport = ({ start, end, declaration }) =>
    edits.push([start, declaration?.start ?? end, ';'])
  walk(
    parse(code, {
      ecmaVersion: 'latest',
      allowAwaitOutsideFunction: true,
      allowImportExportEverywhere: true,
    }),
    {
      ImportDeclaration: (node) => edits.push([node.start, node.end, declareImports(node)]),
      ImportExpression: ({ start }) => edits.push([start, start + 'import'.length, IMPORT]),
      ExportNamedDeclaration: dropExport,
      ExportDefaultDeclaration: dropExport,
    },
  )
  return edits
    .sort(([one], [other]) => other - one)
    .reduce((text, [start, end, part]) => text.slice(0, start) + part + text.slice(end), code)
}
