// Places a diagram's symbols and routes its lines, with ELK's layered algorithm. Streams run from left to right.

const CASCADE_GAP = 6;
const OPTIONS = {
  "elk.algorithm": "layered",
  "elk.padding": "[top=16,left=6,bottom=6,right=12]",
  "elk.spacing.nodeNode": 8,
  "elk.spacing.edgeNode": 8,
  "elk.spacing.edgeEdge": 7,
  "elk.layered.spacing.nodeNodeBetweenLayers": 12,
  "elk.layered.spacing.edgeNodeBetweenLayers": 7,
  "elk.layered.spacing.edgeEdgeBetweenLayers": 6,
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
  "elk.layered.thoroughness": 20,
};
// Which lines keep their direction and run straight, where not all can.
const WEIGHTS = { process: 30, utility: 20, tap: 4, signal: 0 };
const INWARD = { WEST: [1, 0], EAST: [-1, 0], NORTH: [0, 1], SOUTH: [0, -1] };

const elk = new ELK();

// `symbols` is a Map by name. Each gets its `x` and `y`, and each line comes back with its `points`.
export async function layOut(symbols, lines) {
  const cascades = lines.filter(({ kind, target }) => kind === "signal" && symbols.get(target.symbol).boxHeight);
  const shafts = lines.filter(({ kind }) => kind === "shaft");
  const routed = lines.filter((line) => !cascades.includes(line) && !shafts.includes(line));
  const stacks = stacked(symbols, [...cascades, ...shafts]);
  const ends = routed.flatMap(({ source, target }) => [source, target]);
  const ports = new Map(ends.map((end) => [end, port(end, ends, symbols)]));
  const children = stacks.map((stack, index) => ({
    id: `node ${index}`,
    width: Math.max(...stack.map(({ width }) => width)),
    height: stack.at(-1).y + stack.at(-1).height,
    ports: [...new Map([...ports.values()].filter((each) => stack.includes(each.symbol)).map(elkPort)).values()],
    layoutOptions: { "elk.portConstraints": "FIXED_POS" },
  }));
  const edges = routed.map(({ kind, source, target }, index) => ({
    id: `edge ${index}`,
    sources: [ports.get(source).id],
    targets: [ports.get(target).id],
    layoutOptions: { "elk.layered.priority.direction": WEIGHTS[kind], "elk.layered.priority.straightness": WEIGHTS[kind] },
  }));
  const graph = await elk.layout({ id: "drawing", layoutOptions: OPTIONS, children, edges });
  graph.children.forEach(({ x, y }, index) => stacks[index].forEach((each) => Object.assign(each, { x, y: y + each.y })));

  const inner = (end) => {
    const { symbol, x, y, side, inset } = ports.get(end);
    return { x: symbol.x + x + inset * INWARD[side][0], y: symbol.y + y + inset * INWARD[side][1] };
  };
  const withPoints = (line, index) => {
    const { startPoint, bendPoints = [], endPoint } = graph.edges[index].sections[0];
    return { ...line, points: [inner(line.source), startPoint, ...bendPoints, endPoint, inner(line.target)] };
  };
  const downward = (line) => {
    const [master, slave] = [line.source, line.target].map((end) => symbols.get(end.symbol));
    return { ...line, points: [master.y + master.boxHeight, slave.y].map((y) => ({ x: master.x + 14, y })) };
  };
  return { width: graph.width, height: graph.height, lines: [...routed.map(withPoints), ...cascades.map(downward)] };
}

// A cascade's loops stand one above the other as a single node, and so do a motor and its tank.
function stacked(symbols, links) {
  const under = new Map(links.map(({ source, target }) => [source.symbol, target.symbol]));
  const placed = new Set();
  const downFrom = (name, y) => {
    if (!name || placed.has(name)) return [];
    placed.add(name);
    const symbol = Object.assign(symbols.get(name), { y });
    return [symbol, ...downFrom(under.get(name), y + symbol.height + (symbol.boxHeight ? CASCADE_GAP : 0))];
  };
  return [...symbols.keys()].filter((name) => ![...under.values()].includes(name)).map((name) => downFrom(name, 0));
}

// Lines that meet at a port with a range each get their own place in it.
function port(end, ends, symbols) {
  const symbol = symbols.get(end.symbol);
  const [side, at, inset = 0] = symbol.ports[end.port] ?? symbol.ports.inside ?? symbol.ports.in;
  const sharing = ends.filter((other) => other.symbol === end.symbol && other.port === end.port);
  const along = at.length ? at[0] + ((at[1] - at[0]) * (sharing.indexOf(end) + 0.5)) / sharing.length : at;
  const [x, y] = { WEST: [0, along], EAST: [symbol.width, along], NORTH: [along, 0], SOUTH: [along, symbol.height] }[side];
  return { id: `${end.symbol} ${end.port} ${along}`, symbol, x, y, side, inset };
}

const elkPort = ({ id, symbol, x, y, side }) => [id, { id, x, y: symbol.y + y, layoutOptions: { "elk.port.side": side } }];
