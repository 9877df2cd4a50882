// The page's one connection: logging in, reconnecting, noticing silence, and requests.

import { toast } from "./dom.js";
import { sentence } from "./format.js";
import { plant } from "./plant.js";

const SILENCE_MS = 3000;
const ABANDON_MS = 20_000;
const RETRY_MS = 1000;
const TICKET = "exotherm.ticket"; // sessionStorage is this tab's alone, so no other tab's login changes it
const UNANSWERED = "The connection was lost before the plant answered. It will not act on this later.";

const waiting = new Map();
let socket, retry, silence, abandon, tableText;
let nextId = 1;

export function connect(login) {
  hangUp();
  const ticket = sessionStorage.getItem(TICKET);
  const hello = login ?? (ticket ? { ticket } : {});
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live`);
  socket.onopen = () => socket.send(JSON.stringify(hello));
  let reason = "The console is not answering.";
  socket.onclose = () => {
    hangUp();
    lose(reason);
    retry = setTimeout(() => connect(login), RETRY_MS);
  };
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "down") reason = sentence(message.reason);
    else if (message.type === "refused") refused(message.reason, hello, login);
    else receive[message.type](message);
    if (message.type === "ticket") login = undefined;
  };
  abandon = setTimeout(socket.onclose, ABANDON_MS);
}

export function logOut() {
  sessionStorage.clear();
  location.reload();
}

function refused(reason, hello, login) {
  hangUp();
  lose("Log in to see the plant.");
  if (!login) sessionStorage.removeItem(TICKET);
  plant.emit("refused", sentence(reason));
  if (hello.ticket || hello.user) connect(); // as before, or as an anonymous viewer
}

function hangUp() {
  [retry, silence, abandon].forEach(clearTimeout);
  if (socket) {
    socket.onopen = socket.onclose = socket.onmessage = null;
    socket.close();
  }
  socket = null;
  plant.live = false;
  for (const { reject } of waiting.values()) reject(new Error(UNANSWERED));
  waiting.clear();
}

function lose(reason) {
  plant.live = false;
  plant.loss = reason;
  plant.emit("change");
}

function heard(time) {
  [silence, abandon].forEach(clearTimeout);
  silence = setTimeout(() => lose("The plant has stopped answering."), SILENCE_MS);
  abandon = setTimeout(socket.onclose, ABANDON_MS);
  const resumed = !plant.live;
  Object.assign(plant, { live: true, loss: "", time });
  if (resumed) plant.emit("live");
  plant.emit("change");
}

const receive = {
  welcome({ user, plant: table }) {
    Object.assign(plant, { user, table, readings: {}, alarms: new Map() });
    // After a mere reconnection the panels stay as the operator left them.
    const text = JSON.stringify([user, table]);
    if (text !== tableText) plant.emit("table");
    tableText = text;
  },

  ticket({ ticket }) {
    sessionStorage.setItem(TICKET, ticket);
    plant.emit("login");
  },

  values({ values, time }) {
    Object.assign(plant.readings, values);
    heard(time);
  },

  beat({ time }) {
    if (Object.keys(plant.readings).length) heard(time);
  },

  // A `standing` one is an alarm's state from before the page connected.
  event({ event, standing }) {
    if (event.kind === "alarm") {
      if (event.retain) plant.alarms.set(event.alarm, event);
      else plant.alarms.delete(event.alarm);
      plant.emit("change");
    }
    if (!standing) plant.emit("event", event);
  },

  reply({ id, result, error }) {
    const { resolve, reject } = waiting.get(id);
    waiting.delete(id);
    if (error === undefined) resolve(result);
    else reject(new Error(sentence(error)));
  },
};

// Never queued, here or on the way: the plant refuses what reaches it after the page would have called it lost.
export function request(name, args = {}) {
  return new Promise((resolve, reject) => {
    if (!plant.live) return reject(new Error("There is no connection to the plant, so nothing was sent."));
    waiting.set(nextId, { resolve, reject });
    const deadline = plant.time + SILENCE_MS / 1000;
    socket.send(JSON.stringify({ id: nextId++, request: name, deadline, arguments: args }));
  });
}

// Resolves to whether the plant accepted it, and shows the plant's reason if not.
export function act(name, args) {
  return request(name, args).then(
    () => true,
    (error) => (toast(error.message), false),
  );
}

export const write = (tag, value) => act("write", { tag, value });

export const call = (method, ...args) => act("call", { method, arguments: args });
