// The page's end of bridge.py.

const CHUNK_BYTES = 1 << 20;
const RETRY_MS = 500;
const LEAST_BLANK_MS = 400; // A stream at the edge of staleness must not strobe.
const MOST_REST_MS = 40;
const ARRAYS = { uint8: Uint8Array, int16: Int16Array, float32: Float32Array };
const GONE = "the viewer's program does not answer; run livecbct view again if it has stopped";

const open = (path) => new WebSocket(`ws://${location.host}/${path}`);

/** Call `show` with each fresh update, and with an INVALID one as soon as there is none. */
export function follow(show) {
  const socket = open("updates");
  socket.binaryType = "arraybuffer";
  let askedMs, expiry;
  let blankUntilMs = 0;
  const blank = (update) => {
    blankUntilMs = performance.now() + LEAST_BLANK_MS;
    show(update);
  };
  const withdraw = (reason) => blank({ state: "INVALID", reason, warnings: [], targets: [] });
  const ask = () => {
    askedMs = performance.now();
    if (socket.readyState === WebSocket.OPEN) socket.send("next");
  };
  socket.onopen = ask;
  socket.onmessage = ({ data }) => {
    const arrivedMs = performance.now();
    const update = unpack(data);
    update.age_s += Math.max((performance.now() - askedMs) / 1000 - update.held_s, 0);
    const lifeMs = (update.max_age_s - update.age_s) * 1000;
    update.expiresMs = performance.now() + lifeMs;
    clearTimeout(expiry);
    if (update.state === "INVALID" && !update.ultrasound) {
      blank(update);
    } else if (lifeMs <= 0) {
      withdraw("the picture arrived too late; this computer is overloaded");
    } else if (performance.now() >= blankUntilMs) {
      expiry = setTimeout(withdraw, lifeMs, "no fresh picture has arrived");
      show(update);
    }
    // A slow computer, which may also run the daemon, rests for twice as long as it drew.
    const restMs = Math.min(2 * (performance.now() - arrivedMs), MOST_REST_MS);
    setTimeout(() => requestAnimationFrame(ask), restMs); // A hidden page asks for nothing.
  };
  socket.onclose = () => {
    clearTimeout(expiry);
    withdraw(GONE);
    setTimeout(follow, RETRY_MS, show);
  };
}

function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const update = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  let offset = 4 + length;
  for (const [name, type, [rows, columns, planes = 1]] of update.images) {
    const values = new ARRAYS[type](buffer, offset, rows * columns * planes);
    update[name] = { rows, columns, values };
    offset += values.byteLength;
  }
  return update;
}

/** Call a method of the Python client. */
export const call = (name, ...parameters) => converse("call", [name, ...parameters]);

export function upload(allFiles, series, progress) {
  const files = allFiles.filter((file) => file.size);
  const sizes = files.map((file) => file.size);
  const total = sizes.reduce((sum, size) => sum + size, 0);
  if (!total) return Promise.reject(new Error("there is nothing in what you chose"));
  let sent = 0;
  return converse("upload", [sizes, series], async (index, offset) => {
    const chunk = await files[index].slice(offset, offset + CHUNK_BYTES).arrayBuffer();
    sent += chunk.byteLength;
    progress(sent / total);
    return chunk;
  });
}

function converse(path, request, read) {
  return new Promise((resolve, reject) => {
    const socket = open(path);
    socket.onopen = () => socket.send(JSON.stringify(request));
    socket.onclose = () => reject(new Error(GONE));
    socket.onmessage = ({ data }) => {
      const { send, reply, error } = JSON.parse(data);
      if (reply) return resolve(reply);
      if (!send) return reject(new Error(error));
      read(...send).then(
        (chunk) => socket.send(chunk),
        (failure) => {
          reject(failure);
          socket.close();
        },
      );
    };
  });
}
