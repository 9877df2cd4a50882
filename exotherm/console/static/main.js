import { connect } from "./core/link.js";
import "./panels/alarms.js";
import "./panels/chat.js";
import "./panels/drawing.js";
import "./panels/header.js";
import "./panels/instructor.js";
import "./panels/supervisor.js";
import "./panels/trends.js";

// The one-click link carries a ticket. Take it out of the address bar, where it would be seen and bookmarked.
function start() {
  const ticket = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  connect(ticket ? { ticket } : undefined);
}

addEventListener("hashchange", start);
start();
