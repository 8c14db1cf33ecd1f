// What the conformance scenarios require of a server, by the names and values that they give.
import { elicitation, promptResult, ROOTS, sampling, text, toolResult, type Call, type Content, type Entry, type Json, type Question } from "../interop/servers/content.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const SILENCE = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";
const IMAGE = { type: "image", mimeType: "image/png", data: PIXEL };

const embedded = (uri: string): Json => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "embedded" } });
const returning = (...content: Json[]): Entry => ({ run: () => ({ content }) });
const resource = (uri: string, contents: Json): Record<string, Entry> => ({ [uri]: { run: () => ({ contents: [{ uri, ...contents }] }) } });
const form = (field: string, type = "string"): Question => elicitation(`Your ${field}?`, { [field]: { type } });
const titled = (values: string[]): Json[] => values.map((value) => ({ const: value, title: value.toUpperCase() }));

/** A tool that asks each round of server requests in turn, and returns the answers. */
function asking(...rounds: Record<string, Question>[]): Entry {
  return {
    async run({ ask }) {
      const answers = {};
      for (const questions of rounds) Object.assign(answers, await ask(questions));
      return toolResult(`state-ok: ${JSON.stringify(answers)}`);
    },
  };
}

/** A tool that does something three times. */
function thrice(action: (call: Call, step: number) => Promise<void>): Entry {
  return {
    async run(call) {
      for (const step of [0, 50, 100]) await action(call, step);
      return toolResult("done");
    },
  };
}

const logging = thrice(({ log }, step) => log("info", `at ${step}`));
const changing = (list: "tools" | "prompts"): Entry => ({ run: ({ listChanged }) => listChanged(list).then(() => toolResult("changed")) });

const DEFAULTS = {
  name: { type: "string", default: "John Doe" },
  age: { type: "integer", default: 30 },
  score: { type: "number", default: 95.5 },
  status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
  verified: { type: "boolean", default: true },
};

const ENUMS = {
  untitledSingle: { type: "string", enum: ["option1", "option2"] },
  titledSingle: { type: "string", oneOf: titled(["value1", "value2"]) },
  legacyEnum: { type: "string", enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
  untitledMulti: { type: "array", items: { type: "string", enum: ["option1", "option2"] } },
  titledMulti: { type: "array", items: { anyOf: titled(["value1", "value2"]) } },
};

const SCHEMA_2020_12 = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  $defs: { address: { $anchor: "addressDef", type: "object" } },
  properties: { address: { $ref: "#/$defs/address" }, phone: { type: "string" }, email: { type: "string" } },
  allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
  if: { required: ["address"] },
  then: { required: ["phone"] },
  else: { required: ["email"] },
  additionalProperties: false,
};

export default {
  tools: {
    test_simple_text: returning(text("simple")),
    test_image_content: returning(IMAGE),
    test_audio_content: returning({ type: "audio", mimeType: "audio/wav", data: SILENCE }),
    test_embedded_resource: returning(embedded("test://embedded-resource")),
    test_multiple_content_types: returning(text("mixed"), IMAGE, embedded("test://mixed-content-resource")),
    test_error_handling: { run: () => ({ ...toolResult("failed as asked"), isError: true }) },
    test_tool_with_progress: thrice(({ progress }, step) => progress(step, 100)),
    test_tool_with_logging: logging,
    test_logging_tool: logging,
    test_trigger_tool_change: changing("tools"),
    test_trigger_prompt_change: changing("prompts"),
    test_reconnection: returning(text("connected")),
    test_header: { ...returning(text("mirrored")), listing: { inputSchema: { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } } } },
    json_schema_2020_12_tool: { ...returning(text("valid")), listing: { inputSchema: SCHEMA_2020_12 } },
    test_sampling: { run: (call) => asking({ reply: sampling(call.args.prompt) }).run(call) },
    test_elicitation: { run: (call) => asking({ reply: elicitation(call.args.message, { username: { type: "string" }, email: { type: "string" } }) }).run(call) },
    test_elicitation_sep1034_defaults: asking({ reply: elicitation("Keep the defaults?", DEFAULTS) }),
    test_elicitation_sep1330_enums: asking({ reply: elicitation("Which ones?", ENUMS) }),
    test_missing_capability: asking({ reply: sampling("Can you sample?") }),
    test_streaming_elicitation: asking({ reply: form("name") }),
    test_input_required_result_elicitation: asking({ user_name: form("name") }),
    test_input_required_result_sampling: asking({ capital_question: sampling("What is the capital of France?") }),
    test_input_required_result_list_roots: asking({ client_roots: ROOTS }),
    test_input_required_result_request_state: asking({ confirm: form("ok", "boolean") }),
    test_input_required_result_tampered_state: asking({ confirm: form("ok", "boolean") }),
    test_input_required_result_multiple_inputs: asking({ user_name: form("name"), greeting: sampling("Greet me"), client_roots: ROOTS }),
    test_input_required_result_multi_round: asking({ step1: form("name") }, { step2: form("color") }),
    test_input_required_result_capabilities: asking({ reply: sampling("Sampling is all that this scenario declares") }),
  },
  prompts: {
    test_simple_prompt: { run: () => promptResult(text("simple")) },
    test_prompt_with_arguments: {
      listing: { arguments: [{ name: "arg1" }, { name: "arg2" }] },
      run: ({ args }) => promptResult(text(`${args.arg1} and ${args.arg2}`)),
    },
    test_prompt_with_embedded_resource: { listing: { arguments: [{ name: "resourceUri" }] }, run: ({ args }) => promptResult(embedded(args.resourceUri)) },
    test_prompt_with_image: { run: () => promptResult(IMAGE) },
    test_input_required_result_prompt: { run: async ({ ask }) => promptResult(text(JSON.stringify(await ask({ user_context: form("context") })))) },
  },
  resources: {
    ...resource("test://static-text", { mimeType: "text/plain", text: "static" }),
    ...resource("test://static-binary", { mimeType: "image/png", blob: PIXEL }),
    ...resource("test://watched-resource", { mimeType: "text/plain", text: "watched" }),
    ...resource("test://template/123/data", { mimeType: "application/json", text: '{"id":"123"}' }),
  },
} satisfies Content;
