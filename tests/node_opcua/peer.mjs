// A stock node-opcua server for benchmarks/server.py. Usage: node peer.mjs PORT PKI_FOLDER CHANGING TAG...
import opcua from "node-opcua";

const [port, rootFolder, changing, ...tags] = process.argv.slice(2);
const server = new opcua.OPCUAServer({
  port: Number(port),
  host: "127.0.0.1",
  hostname: "127.0.0.1",
  maxConnectionsPerEndpoint: 20,
  serverCapabilities: { maxSessions: 20 },
  serverCertificateManager: new opcua.OPCUACertificateManager({ rootFolder }),
});
await server.initialize();
const space = server.engine.addressSpace;
const namespace = space.registerNamespace("urn:peer");
const variables = tags.map((tag) =>
  namespace.addVariable({ organizedBy: space.rootFolder.objects, nodeId: `s=${tag}`, browseName: tag, dataType: "Double" }),
);
const change = (variable) => variable.setValueFromSource({ dataType: "Double", value: Math.random() });
variables.forEach(change);
await server.start();
setInterval(() => variables.slice(0, Number(changing)).forEach(change), 100);
console.log(`opc.tcp://127.0.0.1:${port}`);
