import type { Field, Scalar, Schema } from "./schema";

const ABOUT = `Each method is a POST of a JSON object, which may leave out any field. An unknown \
field is refused. A response has every field but the optional ones and messages that are not set. \
Fields that end in _time_us count microseconds since the Unix epoch, and are 0 when unknown.`;

const SCALARS: Record<Scalar, object> = {
  string: { type: "string" },
  bytes: { type: "string", contentEncoding: "base64" },
  boolean: { type: "boolean" },
  number: { type: "number" },
  int32: { type: "integer", format: "int32" },
  int64: { type: "integer", format: "int64" },
};

function reference(name: string): object {
  return { $ref: `#/components/schemas/${name}` };
}

function described(about: string, item: object): object {
  return about ? { description: about, ...item } : item;
}

function objectOf(properties: Record<string, object>): object {
  return { type: "object", properties, additionalProperties: false };
}

function json(schema: object): object {
  return { "application/json": { schema } };
}

function property({ about, type, shape }: Field): object {
  const one = "named" in type ? reference(type.named) : SCALARS[type.scalar];
  const list = { type: "array", items: one };
  const map = { type: "object", additionalProperties: one };
  return described(about, { one, list, map }[shape]);
}

function operation(method: Schema["methods"][number]): object {
  const response = reference(method.response);
  const line = { oneOf: [objectOf({ result: response }), reference("Failure")] };
  return described(method.about, {
    operationId: method.name,
    ...(method.name === "SignIn" && { security: [] }),
    requestBody: { content: json(reference(method.request)) },
    responses: {
      200: method.streams
        ? { description: "A stream of one such object to a line.", content: json(line) }
        : { description: "It is done.", content: json(response) },
      default: { description: "It has failed.", content: json(reference("Failure")) },
    },
  });
}

export function describeApi({ messages, enums, methods }: Schema, version: string): object {
  const schemas: Record<string, object> = {
    Failure: objectOf({
      error: objectOf({
        code: described("A gRPC code in lower case, such as not_found.", SCALARS.string),
        message: described("For people.", SCALARS.string),
      }),
    }),
  };
  for (const { name, about, fields } of messages) {
    const properties = Object.fromEntries(fields.map((field) => [field.name, property(field)]));
    schemas[name] = described(about, objectOf(properties));
  }
  for (const { name, about, values } of enums) {
    const notes = values.filter((v) => v.about).map((v) => `- ${v.name}: ${v.about}`);
    const words = { type: "string", enum: values.map((v) => v.name) };
    schemas[name] = described([about, ...notes].join("\n").trim(), words);
  }
  return {
    openapi: "3.1.0",
    info: { title: "berth", version, description: ABOUT },
    security: [{ token: [] }],
    paths: Object.fromEntries(methods.map((m) => [`/berth/v1/${m.name}`, { post: operation(m) }])),
    components: { securitySchemes: { token: { type: "http", scheme: "bearer" } }, schemas },
  };
}
