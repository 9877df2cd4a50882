// Drives the plant with node-opcua and prints what it saw as JSON, for test_node_opcua.py to judge.
// Usage: node client.mjs PORT PASSWORD PKI_FOLDER NODESET_FILE
import net from "node:net";
import readline from "node:readline";
import opcua from "node-opcua";

const { AttributeIds, DataType, MessageSecurityMode, SecurityPolicy, TimestampsToReturn } = opcua;
const [port, password, pkiFolder, nodesetFile] = process.argv.slice(2);
const seen = {};
const id = (name) => `ns=2;s=${name}`;
const replies = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const login = { type: opcua.UserTokenType.UserName, userName: "instructor", password };

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 20));
}

// A forwarded port, which can also be cut.
const sockets = new Set();
const proxy = net.createServer((near) => {
  const far = net.connect(Number(port), "127.0.0.1");
  for (const [from, to] of [[near, far], [far, near]]) {
    sockets.add(from.setNoDelay());
    from.on("error", () => {}).on("close", () => to.destroy()).pipe(to);
  }
});
await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));
const url = `opc.tcp://127.0.0.1:${proxy.address().port}`;

const certificates = new opcua.OPCUACertificateManager({ rootFolder: pkiFolder, automaticallyAcceptUnknownCertificate: true });
await certificates.initialize();

function makeClient(securityPolicy, maxRetry = 0) {
  return opcua.OPCUAClient.create({
    applicationName: "node-opcua",
    securityPolicy,
    securityMode: securityPolicy === SecurityPolicy.None ? MessageSecurityMode.None : MessageSecurityMode.SignAndEncrypt,
    clientCertificateManager: certificates,
    connectionStrategy: { maxRetry, initialDelay: 50, maxDelay: 200 },
  });
}

async function encryption() {
  const stranger = makeClient(SecurityPolicy.Basic256Sha256);
  seen.untrusted = await stranger.connect(url).then(() => "connected", (error) => error.message);
  await stranger.disconnect();
  console.log(`TRUST ${stranger.certificateFile}`);
  await replies.next();
  seen.policies = {};
  for (const name of ["None", "Basic256Sha256", "Aes256_Sha256_RsaPss"]) {
    const client = makeClient(SecurityPolicy[name]);
    await client.connect(url);
    const session = await client.createSession(login);
    seen.policies[name] = (await session.read({ nodeId: id("Truth.T"), attributeId: AttributeIds.Value })).value.value;
    await session.close();
    await client.disconnect();
  }
}

const client = makeClient(SecurityPolicy.Aes256_Sha256_RsaPss, 100);
let session, subscription;

async function write(name, value, dataType = DataType.Double) {
  return (await session.write({ nodeId: id(name), attributeId: AttributeIds.Value, value: { value: { dataType, value } } })).name;
}

async function call(objectId, methodId, ...inputArguments) {
  return (await session.call({ objectId, methodId, inputArguments })).statusCode.name;
}

async function browseReadWrite() {
  const children = await session.browse({ nodeId: id("TIC101"), referenceTypeId: "HasComponent", resultMask: 63 });
  seen.children = children.references.map((reference) => reference.browseName.name);
  const analog = await opcua.readUAAnalogItem(session, id("FIC101.PV"));
  seen.range = [analog.engineeringUnitsRange.low, analog.engineeringUnitsRange.high];
  seen.unit = analog.engineeringUnits.displayName.text;
  seen.arguments = (await session.getArgumentDefinition(id("Sim.Step"))).inputArguments.map((each) => each.name);
  seen.writes = [await write("TIC101.SP", 350, DataType.Int32), await write("TIC101.SP", NaN), await write("TIC101.PV", 1)];
}

async function deadbandAndReconnect() {
  const filter = new opcua.DataChangeFilter({ trigger: 1, deadbandType: opcua.DeadbandType.Absolute, deadbandValue: 3 });
  const target = { nodeId: id("FIC101.SP"), attributeId: AttributeIds.Value };
  const item = opcua.ClientMonitoredItem.create(subscription, target, { samplingInterval: 0, queueSize: 20, filter });
  seen.changes = [];
  item.on("changed", (data) => data.value.value !== seen.changes.at(-1) && seen.changes.push(data.value.value));
  await until(() => seen.changes.length);
  for (const value of [98, 96, 95, 90]) await write("FIC101.SP", value);
  await until(() => seen.changes.includes(90));
  const before = session.sessionId.toString();
  const back = new Promise((resolve) => client.once("after_reconnection", resolve));
  for (const socket of sockets) socket.destroy();
  await back;
  await until(() => !session.isReconnecting);
  await write("FIC101.SP", 80);
  await until(() => seen.changes.includes(80));
  seen.sameSession = session.sessionId.toString() === before;
}

async function alarms() {
  seen.calls = [await call(id("SIS"), id("SIS.Trip")), await call(id("Sim"), id("Sim.Step"), { dataType: DataType.Double, value: 1 })];
  const list = await opcua.installAlarmMonitoring(session);
  await until(() => list.length);
  const [alarm] = list.alarms();
  seen.alarm = [alarm.conditionId.toString(), alarm.eventType.toString(), alarm.fields.activeState.id.value, alarm.getRetain()];
  seen.calls.push((await alarm.acknowledge(session, "seen from node")).name);
  await until(() => alarm.fields.ackedState.id.value);
  seen.comment = alarm.fields.comment.value.text;
  seen.calls.push(await call(id("Alarms.SIS.TRIP.ShelvingState"), "i=2949", { dataType: DataType.Double, value: 60000 }));
  await until(() => alarm.fields.suppressedOrShelved.value);
  await opcua.uninstallAlarmMonitoring(session);
}

async function history(start) {
  const end = new Date(Date.now() + 1000);
  const raw = await session.readHistoryValue({ nodeId: id("FIC101.SP") }, start, end, { returnBounds: false });
  seen.history = [...new Set([100, ...raw.historyData.dataValues.map((data) => data.value.value)])];
  const least = await session.readAggregateValue({ nodeId: id("FIC101.SP") }, start, end, opcua.AggregateFunction.Minimum, 0);
  seen.minimum = least.historyData.dataValues.map((data) => data.value.value);
  const filter = opcua.constructEventFilter(["ClientUserId", "OldValue", "NewValue"], opcua.ofType("AuditWriteUpdateEventType"));
  const request = new opcua.HistoryReadRequest({
    historyReadDetails: new opcua.ReadEventDetails({ startTime: start, endTime: end, filter }),
    nodesToRead: [{ nodeId: id("FIC101") }],
    timestampsToReturn: TimestampsToReturn.Source,
  });
  const [result] = (await session.historyRead(request)).results;
  seen.audit = result.historyData.events.at(-1).eventFields.map((field) => field.value);
}

async function nodeset() {
  const space = opcua.AddressSpace.create();
  await opcua.generateAddressSpace(space, [opcua.nodesets.standard, nodesetFile]);
  const find = (name) => space.findNode(`ns=${space.getNamespaceIndex("urn:exotherm:plant")};s=${name}`);
  seen.nodeset = {
    type: find("TIC101").typeDefinitionObj.browseName.name,
    high: find("FIC101.PV").getPropertyByName("EURange").readValue().value.value.high,
    argument: find("Sim.Step").getInputArguments()[0].name,
    alarm: find("Alarms.TIC101.HI").typeDefinitionObj.browseName.name,
    top: space.rootFolder.objects.getFolderElements().map((node) => node.browseName.name).includes("Plant"),
  };
  space.dispose();
}

const start = new Date();
await encryption();
await client.connect(url);
session = await client.createSession(login);
subscription = await session.createSubscription2({ requestedPublishingInterval: 20, requestedLifetimeCount: 10000, publishingEnabled: true });
await browseReadWrite();
await deadbandAndReconnect();
await alarms();
await history(start);
await session.close();
await client.disconnect();
await nodeset();
console.log(`SEEN ${JSON.stringify(seen)}`);
process.exit(0);
