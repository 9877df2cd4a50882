import "./core/clicks.js";
import { connect } from "./core/link.js";
import "./drawing/panel.js";
import "./logic/matrix.js";
import "./panels/alarms.js";
import "./panels/events.js";
import "./panels/header.js";
import "./panels/instructor.js";
import "./supervisor/chat.js";
import "./supervisor/opinion.js";
import "./supervisor/timeline.js";
import "./trends/panel.js";

// The one-click link carries a ticket. Take it out of the address bar, where it would be seen and bookmarked.
function start() {
  const ticket = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  connect(ticket ? { ticket } : undefined);
}

addEventListener("hashchange", start);
start();
