// Checks each document in the JSON array at DOCUMENTS_FILE against the official OpenAPI 3.1 schema.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Validator } from "@seriousme/openapi-schema-validator";

const documents = JSON.parse(readFileSync(process.env.DOCUMENTS_FILE, "utf8"));

test("every document is valid OpenAPI 3.1", async () => {
  for (const document of documents) {
    const validator = new Validator();
    assert.deepEqual(await validator.validate(document), { valid: true });
    assert.equal(validator.version, "3.1");
  }
});

test("the validator refuses a parameter that has no place", async () => {
  const broken = structuredClone(documents[0]);
  delete broken.paths["/shop/items"].get.parameters[0].in;
  assert.equal((await new Validator().validate(broken)).valid, false);
});
