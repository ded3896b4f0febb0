// graphql-js as a client of the app at APP_URL, whose SDL is APP_SDL.
import assert from "node:assert/strict";
import { test } from "node:test";

import {
  buildClientSchema,
  buildSchema,
  getIntrospectionQuery,
  lexicographicSortSchema,
  printType,
  validateSchema,
} from "graphql";

const { APP_URL, APP_SDL, APP_AUTHORIZATION } = process.env;
const BSON_SCALARS = ["ObjectId", "DateTime", "Long", "Decimal128", "Timestamp", "Regex", "BsonDocument"];

async function introspect(options) {
  const response = await fetch(APP_URL, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: APP_AUTHORIZATION },
    body: JSON.stringify({ query: getIntrospectionQuery(options) }),
  });
  const { data, errors } = await response.json();
  assert.equal(errors, undefined);
  return buildClientSchema(data);
}

function printOwnTypes(schema) {
  const types = Object.values(lexicographicSortSchema(schema).getTypeMap());
  const builtIn = [...BSON_SCALARS, "Int", "Float", "String", "Boolean", "ID"];
  return types.filter(({ name }) => !name.startsWith("__") && !builtIn.includes(name)).map(printType);
}

test("the standard introspection query gives a valid client schema", async () => {
  assert.deepEqual(validateSchema(await introspect()), []);
});

test("the client schema has the types of the SDL", async () => {
  const served = await introspect({ specifiedByUrl: true, directiveIsRepeatable: true, inputValueDeprecation: true });
  const written = buildSchema(`${BSON_SCALARS.map((name) => `scalar ${name}`).join("\n")}\n${APP_SDL}`);
  assert.deepEqual(printOwnTypes(served), printOwnTypes(written));
});
