// `oidc-provider`, giving JWTs to one machine client. Usage: node provider.cjs PATH_TO_PACKAGE
const server = require("node:http").createServer();
const { Provider } = require(process.argv[2]);

server.listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const robot = { client_id: "robot", client_secret: "robot-secret", response_types: [] };
  const getResourceServerInfo = (_, audience) => ({ audience, scope: "mail", accessTokenFormat: "jwt" });
  const provider = new Provider(issuer, {
    clients: [{ ...robot, grant_types: ["client_credentials"] }],
    features: { clientCredentials: { enabled: true }, resourceIndicators: { getResourceServerInfo } },
  });
  server.on("request", provider.callback());
  console.log(issuer);
});
