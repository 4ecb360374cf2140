// `oidc-provider`, an authorization server that shares no code with the SDK.
// Its user, whom the header `x-person` may name, consents at once. An https resource gets JWTs.
// Usage: node provider.cjs PATH_TO_PACKAGE ACCESS_TOKEN_SECONDS
const http = require("node:http");

const { Provider } = require(process.argv[2]);
const lifetime = Number(process.argv[3]);
const server = http.createServer();

server.listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    scopes: ["openid", "offline_access", "read", "write"],
    clients: ["robot", "ann", "bob", "cy"].map((name) => ({
      client_id: name,
      client_secret: `${name}-secret`,
      grant_types: ["client_credentials"],
      response_types: [],
    })),
    features: {
      clientCredentials: { enabled: true },
      devInteractions: { enabled: false },
      introspection: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (ctx, audience) => ({
          audience,
          scope: "read write",
          accessTokenFormat: audience.startsWith("https:") ? "jwt" : "opaque",
        }),
      },
    },
    issueRefreshToken: () => true,
    ttl: { AccessToken: lifetime, ClientCredentials: lifetime },
  });
  provider.on("grant.success", (ctx) => console.log(`granted ${ctx.oidc.params.grant_type}`));

  async function consent(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    const accountId = request.headers["x-person"] ?? "user";
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  }

  const endpoints = provider.callback();
  server.on("request", (request, response) =>
    (request.url.startsWith("/interaction/") ? consent : endpoints)(request, response),
  );
  console.log(issuer);
});
