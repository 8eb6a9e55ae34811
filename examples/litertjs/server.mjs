// LiteRT.js as a program that stays alive between cases. Try it:
//   npm install --prefix examples/litertjs
//   opzip run outputs --server 'litertjs=node examples/litertjs/server.mjs {ready}'

import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { compileFunction } from "node:vm";
import { Tensor, loadAndCompile, loadLiteRt } from "@litertjs/core";

const ARRAYS = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array };
const REFUSAL = /not (\w+ )?support|unsupported|only (\w+ )?support|didn't find op/i;
const require = createRequire(import.meta.url);
const home = dirname(require.resolve("@litertjs/core/package.json"));

class Unsupported extends Error {}

// LiteRT.js only prints why it failed, and after a failed run it returns what the buffers held.
let complaints = [];
function printErr(line) {
  console.error(line);
  if (line.startsWith("ERROR: ")) complaints.push(line.slice("ERROR: ".length));
}

// It expects to be in a web worker.
globalThis.self = globalThis;
globalThis.Module = { printErr };
globalThis.importScripts = (path) => {
  const script = compileFunction(`${readFileSync(path, "utf8")}; return ModuleFactory;`, ["require", "__dirname", "__filename"]);
  globalThis.ModuleFactory = script(require, dirname(path), path);
};

async function invoke(model, call, path) {
  const signature = model.signatures[call.signature] ?? model; // which may have no signature
  const declared = Object.fromEntries(signature.getInputDetails().map(({ name, shape }) => [name, String(shape)]));
  if (call.inputs.some(({ name, shape }) => declared[name] !== String(shape))) throw new Unsupported("no resized inputs");
  const inputs = {};
  let outputs = {};
  try {
    for (const [position, { name, dtype, shape }] of call.inputs.entries()) {
      const bytes = new Uint8Array(readFileSync(path("input", position, "bin")));
      inputs[name] = new Tensor(new ARRAYS[dtype](bytes.buffer), shape);
    }
    outputs = await signature.run(inputs);
    if (complaints.length) throw new Error("the run failed");
    for (const [position, { name }] of call.outputs.entries()) {
      writeFileSync(path("output", position, "bin"), await outputs[name].data());
      writeFileSync(path("output", position, "shape"), String(outputs[name].type.layout.dimensions));
    }
  } finally {
    for (const tensor of [...Object.values(inputs), ...Object.values(outputs)]) tensor.delete();
  }
}

async function runCase(folder) {
  const calls = JSON.parse(readFileSync(join(folder, "calls.json"), "utf8"));
  const lacking = calls.flatMap((call) => [...call.inputs, ...call.outputs]).find(({ dtype }) => !ARRAYS[dtype]);
  if (lacking) throw new Unsupported(`no ${lacking.dtype} inputs or outputs`);
  const model = await loadAndCompile(readFileSync(join(folder, "model.tflite")), { accelerator: "wasm" }).catch((error) => {
    throw REFUSAL.test(complaints.join()) ? new Unsupported(error.message) : error;
  });
  complaints = [];
  try {
    for (const [number, call] of calls.entries()) {
      await invoke(model, call, (side, position, suffix) => join(folder, `${side}_${position}${number ? `.${number}` : ""}.${suffix}`));
    }
  } finally {
    model.delete(); // before the answer, so that a crash here is blamed on this case
  }
}

async function verdictOn(folder) {
  complaints = [];
  try {
    await runCase(folder);
    return "done";
  } catch (error) {
    // After a trap the module's memory cannot be trusted, and `crash` has opzip start a new process.
    if (error instanceof WebAssembly.RuntimeError) return `crash: ${error.message}`;
    const reason = complaints[0] ?? error.message;
    return `${error instanceof Unsupported || reason.includes("unresolved custom op") ? "unsupported" : "error"}: ${reason}`;
  }
}

await loadLiteRt(join(home, "wasm"));
writeFileSync(process.argv[2], `LiteRT.js ${require("@litertjs/core/package.json").version}\n`);
for await (const folder of createInterface({ input: process.stdin })) {
  writeFileSync(join(folder, "verdict.txt"), `${await verdictOn(folder)}\n`);
}
