// Builds and drops generations of objects, strings and buffers.
let generations = [];
for (let round = 0; round < 12; round++) {
  const rows = Array.from({ length: 100000 }, (_, id) => ({ id, name: `row ${id} of ${round}`, tags: [id % 7] }));
  generations.push({ rows: JSON.parse(JSON.stringify(rows)), bytes: Buffer.alloc(4 << 20, round) });
  generations = generations.slice(-5);
}
