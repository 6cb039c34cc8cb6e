// Leads fetch, http and https through evalkit's proxy, in a Node that ignores HTTP_PROXY.
"use strict";
const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const tls = require("node:tls");

function connect(proxy, host, port, secure, done) {
  if (host === proxy.hostname && String(port) === proxy.port) {
    const socket = net.connect({ host, port, noDelay: true }).once("error", done);
    return void socket.once("connect", () => done(null, socket.off("error", done)));
  }
  const path = net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
  const asked = http.request(proxy, { method: "CONNECT", path, agent: new http.Agent() });
  asked.once("error", done).end();
  asked.once("connect", ({ statusCode }, socket) => {
    if (statusCode !== 200) {
      socket.destroy();
      return done(new Error(`evalkit: the sandbox refused a connection to ${path}`));
    }
    socket.setNoDelay(true);
    if (!secure) return done(null, socket);
    const servername = secure.servername || (net.isIP(host) ? undefined : host);
    const inner = tls.connect({ ...secure, path: undefined, host, servername, socket });
    inner.once("error", done).once("secureConnect", () => done(null, inner.off("error", done)));
  });
}

function leadAgents(proxy) {
  for (const agent of [http.globalAgent, https.globalAgent]) {
    const direct = agent.createConnection;
    agent.createConnection = (options, done) =>
      options.socketPath
        ? direct.call(agent, options, done)
        : connect(proxy, options.host, options.port, agent === https.globalAgent && options, done);
  }
}

function leadFetch(proxy) {
  const direct = globalThis.fetch;
  const key = Symbol.for("undici.globalDispatcher.1");
  let dispatcher;
  globalThis.fetch = function fetch(input, options) {
    if (!dispatcher) {
      new Headers(); // Node loads its HTTP client, and sets the key, on first use
      dispatcher = globalThis[key];
      if (dispatcher?.constructor.name === "Agent") {
        globalThis[key] = new dispatcher.constructor({
          connect({ hostname, port, protocol }, done) {
            const secure = protocol === "https:" && {};
            const host = hostname.replace(/^\[|\]$/g, "");
            connect(proxy, host, port || (secure ? 443 : 80), secure, done);
          },
        });
      }
    }
    return direct(input, options);
  };
}

if (process.env.EVALKIT_PROXY && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  const proxy = new URL(process.env.EVALKIT_PROXY);
  leadAgents(proxy);
  if (globalThis.fetch) leadFetch(proxy);
}
