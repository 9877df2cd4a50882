// Somebody else's plant server, for a shadow to follow. Usage: node plant.mjs PORT PKI_FOLDER
// Each line of input is JSON: {values: {name: [type, value, status]}, ahead_s}. The first one declares the variables.
// It prints its address, and then the name of each kind of request that it receives.
import { createInterface } from "node:readline";
import opcua from "node-opcua";

const [port, rootFolder] = process.argv.slice(2);
const server = new opcua.OPCUAServer({
  port: Number(port),
  host: "127.0.0.1",
  hostname: "127.0.0.1",
  allowAnonymous: false,
  userManager: { isValidUser: (user, password) => user === "engineer" && password === "plant floor" },
  serverCapabilities: { operationLimits: { maxNodesPerRead: 10 } },
  serverCertificateManager: new opcua.OPCUACertificateManager({ rootFolder, automaticallyAcceptUnknownCertificate: true }),
});
await server.initialize();
const space = server.engine.addressSpace;
space.registerNamespace("urn:acme:other");
const namespace = space.registerNamespace("urn:acme:dcs");
const requests = new Set();
server.on("request", ({ constructor: { name } }) => requests.has(name) || (requests.add(name), console.log(`REQUEST ${name}`)));

const variables = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const { values, ahead_s } = JSON.parse(line);
  const isFirst = !variables.size;
  for (const [name, [dataType, value, status]] of Object.entries(values)) {
    const place = { organizedBy: space.rootFolder.objects, nodeId: `s=${name}`, browseName: name, dataType };
    if (isFirst) variables.set(name, namespace.addVariable(place));
    variables.get(name).setValueFromSource({ dataType, value }, opcua.StatusCodes[status], new Date(Date.now() + 1000 * ahead_s));
  }
  if (isFirst) {
    await server.start();
    console.log(`READY ${server.endpoints[0].port}`);
  }
}
process.exit();
