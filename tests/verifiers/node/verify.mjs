// Verifies tokens with Node.js libraries. test_verifiers.py describes the input and the output.
import { createInterface } from "node:readline";
import { createLocalJWKSet, jwtVerify } from "jose";

for await (const line of createInterface({ input: process.stdin })) {
  const [algorithm, token, keySet] = line.split(" ");
  try {
    const keys = createLocalJWKSet(JSON.parse(keySet));
    const { payload } = await jwtVerify(token, keys, { algorithms: [algorithm] });
    console.log(`jose\t${payload.sub}`);
  } catch (error) {
    console.log(`jose\terror: ${JSON.stringify(error.message)}`);
  }
}
