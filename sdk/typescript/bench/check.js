// Times one guard check, of the vectors' good call, and prints the median.
// Every check verifies both signatures and the audit path afresh. Needs `npm run build`.
import { good, guardRequest, newGuard, serveKeys } from "../test/vectors.js";

const warmUps = 500;
const checks = 2000;

globalThis.fetch = serveKeys;
const request = guardRequest(good);

// A guard takes a receipt once, so each check has its own, which a refusal has made fetch its keys.
const guards = Array.from({ length: warmUps + checks }, () => newGuard());
for (const guard of guards) {
  await guard.check({ ...request, method: "PUT" }).catch(() => {});
}
for (const guard of guards.splice(0, warmUps)) {
  await guard.check(request);
}

const timings = [];
for (const guard of guards) {
  const started = performance.now();
  await guard.check(request);
  timings.push(performance.now() - started);
}
console.log(`${Math.round(timings.sort((a, b) => a - b)[checks / 2] * 1000)} us per check`);
