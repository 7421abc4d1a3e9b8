// A client made from guidance.proto alone. It saves one updated slice as raw 16-bit HU.
// Usage: node client.js HOST:PORT OUT.raw
const fs = require("node:fs");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const MAX_AGE_S = 0.5;

function decodeGrid({ steps, longSteps }) {
  const values = new Int16Array(steps.length); // Wraps around, as the format asks.
  for (let i = 0, n = 0, long = 0; i < steps.length; n = values[i++]) {
    const step = steps.readInt8(i);
    values[i] = n + (step === -128 ? longSteps.readInt16LE(2 * long++) : step);
  }
  return values;
}

async function main(address, path) {
  const proto = `${__dirname}/../../proto/guidance.proto`;
  const definition = loader.loadSync(proto, { enums: String, defaults: true });
  const { Guidance } = grpc.loadPackageDefinition(definition).livecbct.v1;
  const client = new Guidance(address, grpc.credentials.createInsecure());
  const stream = client.Updates();
  let askedMs;
  const ask = () => {
    askedMs = performance.now();
    stream.write({});
  };
  ask();
  for await (const update of stream) {
    const ageS = update.ageS + (performance.now() - askedMs) / 1000 - update.heldS;
    if (update.state === "STATE_DEFORMED" && ageS < MAX_AGE_S) {
      const { rows, columns } = update.sliceHu;
      fs.writeFileSync(path, decodeGrid(update.sliceHu));
      console.log(JSON.stringify({ rows, columns, lpsFromPixel: update.lpsFromPixel }));
      stream.end();
    } else {
      console.error(`${update.state}: ${update.reason}`);
      ask();
    }
  }
  client.close();
}

main(...process.argv.slice(2));
