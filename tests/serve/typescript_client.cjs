// Reads a stdio server's lists with the TypeScript SDK, and prints what it got, or why not.
// Usage: typescript_client.cjs sdk|client TOOL-TO-CALL COMMAND...
const [generation, tool, command, ...args] = process.argv.slice(2);
const paths = {
  sdk: ["/client/index.js", "/client/stdio.js", "/validation/ajv"],
  client: ["", "/stdio", "/validators/ajv"],
}[generation];
const [{ Client }, { StdioClientTransport }, { AjvJsonSchemaValidator }] = paths.map((path) =>
  require(`@modelcontextprotocol/${generation}${path}`),
);
console.warn = () => {}; // Ajv remarks on every format that it does not know.

async function read(client) {
  await client.connect(new StdioClientTransport({ command, args, env: process.env }), {
    timeout: 200000,
  });
  const { tools } = await client.listTools();
  // The second generation compiles a schema only when its tool is called.
  const validators = new AjvJsonSchemaValidator();
  const typed = tools.filter((tool) => tool.outputSchema);
  typed.forEach((tool) => validators.getValidator(tool.outputSchema));
  return {
    tools: tools.length,
    withOutputSchema: typed.map((tool) => tool.name),
    resources: (await client.listResources()).resources.length,
    prompts: (await client.listPrompts()).prompts.length,
    result: tool ? await client.callTool({ name: tool, arguments: {} }) : null,
  };
}

const client = new Client({ name: "strict", version: "1" });
read(client)
  .catch((error) => ({ refused: String(error).slice(0, 2000) }))
  .then((outcome) => console.log(JSON.stringify(outcome)))
  .finally(() => client.close());
