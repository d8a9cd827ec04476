// Keeps every thumbnail that it has made.
const cache = new Map();
function thumbnail(id) {
  cache.set(id, Buffer.alloc(256 * 1024));
}
for (let id = 0; id < 200; id++) thumbnail(id);
