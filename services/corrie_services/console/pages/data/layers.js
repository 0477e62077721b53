// Lays a directed graph out in columns, in Sugiyama's way: rank the nodes, route long edges, untangle.

const SWEEPS = 4;

/**
 * `widths` has the least width of each node, by id, and edges have `from` and `to`. Gives the `size` of it all, each
 * node's box in `places`, and each edge's route: its `points` from left to right, `isBackward` if it closes a cycle.
 */
export function layOut(widths, edges, { height, gapX, gapY }) {
  const order = topological([...widths.keys()], edges);
  const routes = edges.map((edge) => {
    const isBackward = order.indexOf(edge.from) > order.indexOf(edge.to);
    return { edge, isBackward, ends: isBackward ? [edge.to, edge.from] : [edge.from, edge.to] };
  });
  const rank = ranks(order, routes.map(({ ends }) => ends));

  const columns = [];
  const slot = (column, width = 0, height = 0) => {
    const made = { width, height, left: [], right: [] };
    (columns[column] ??= []).push(made);
    return made;
  };
  const places = new Map(order.map((node) => [node, slot(rank.get(node), widths.get(node), height)]));
  for (const route of routes) {
    // A slot of no height in each column on the way keeps the line clear of the boxes.
    const [start, end] = route.ends;
    const [first, last] = route.ends.map((node) => rank.get(node));
    const between = Array.from({ length: last - first - 1 }, (_, n) => slot(first + n + 1));
    route.slots = [places.get(start), ...between, places.get(end)];
    route.slots.slice(1).forEach((next, n) => {
      route.slots[n].right.push(next);
      next.left.push(route.slots[n]);
    });
  }

  let x = 0;
  for (const column of columns) {
    const width = Math.max(...column.map((each) => each.width));
    for (const each of column) Object.assign(each, { x, width });
    x += width + gapX;
  }

  const extent = (column) => column.reduce((sum, each) => sum + each.height + gapY, -gapY);
  const tallest = Math.max(...columns.map(extent));
  const stack = (column) => {
    let y = (tallest - extent(column)) / 2;
    for (const each of column) [each.y, y] = [y, y + each.height + gapY];
  };
  columns.forEach(stack);
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const [side, inTurn] = sweep % 2 ? ["left", columns] : ["right", columns.toReversed()];
    for (const column of inTurn) {
      const pull = new Map(column.map((each) => [each, pulledTo(each, side)]));
      stack(column.sort((a, b) => pull.get(a) - pull.get(b)));
    }
  }

  // Outwards from the tallest column, each slot then moves as near to its neighbours as the others let it.
  const full = columns.findIndex((column) => extent(column) === tallest);
  for (const column of columns.slice(full + 1)) spread(column, "left", tallest, gapY);
  for (const column of columns.slice(0, full).reverse()) spread(column, "right", tallest, gapY);

  for (const route of routes) {
    const sides = route.slots.flatMap((each) => [[each.x, middle(each)], [each.x + each.width, middle(each)]]);
    route.points = sides.slice(1, -1);
  }
  return { places, routes, size: [x - gapX, tallest] };
}

const middle = ({ y, height }) => y + height / 2;

function pulledTo(slot, side) {
  const neighbours = slot[side].length ? slot[side] : [slot];
  return neighbours.reduce((sum, each) => sum + middle(each), 0) / neighbours.length;
}

/** Halfway between the places that result from giving way downwards and upwards. Neither has an overlap. */
function spread(column, side, tallest, gap) {
  const wanted = column.map((each) => pulledTo(each, side) - each.height / 2);
  const pushDown = (ys) => {
    const placed = [];
    ys.forEach((y, n) => placed.push(Math.max(y, n ? placed[n - 1] + column[n - 1].height + gap : 0)));
    return placed;
  };
  const pushUp = (ys) => {
    const placed = [...ys, tallest + gap];
    for (let n = ys.length - 1; n >= 0; n--) placed[n] = Math.min(ys[n], placed[n + 1] - gap - column[n].height);
    return placed.slice(0, -1);
  };
  const [low, high] = [pushUp(pushDown(wanted)), pushDown(pushUp(wanted))];
  column.forEach((each, n) => (each.y = (low[n] + high[n]) / 2));
}

/** Sources first. An edge that runs against this order closes a cycle. */
function topological(nodes, edges) {
  const [seen, order] = [new Set(), []];
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const { from, to } of edges) if (to === node) visit(from);
    order.push(node);
  };
  nodes.forEach(visit);
  return order;
}

/** As far left as its inputs allow. A node with no inputs then moves up to its nearest reader. */
function ranks(order, pairs) {
  const rank = new Map();
  const ranked = (node, end) => pairs.filter((pair) => pair[1 - end] === node).map((pair) => rank.get(pair[end]));
  for (const node of order) rank.set(node, Math.max(-1, ...ranked(node, 0)) + 1);
  for (const node of order.filter((each) => rank.get(each) === 0 && ranked(each, 1).length)) {
    rank.set(node, Math.min(...ranked(node, 1)) - 1);
  }
  return rank;
}
