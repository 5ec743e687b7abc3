import { BaseLlm, type BaseLlmConnection, type LlmRequest, type LlmResponse } from "@google/adk";

import type { Transcript } from "./transcript.ts";

/** Stands in for an LLM: it hands the user's words to the incident agent, and repeats the answer. */
export class ScriptedModel extends BaseLlm {
  readonly #transcript: Transcript;

  constructor(transcript: Transcript) {
    super({ model: "scripted" });
    this.#transcript = transcript;
  }

  // eslint-disable-next-line @typescript-eslint/require-await -- ADK takes only an async generator.
  async *generateContentAsync({ contents, config }: LlmRequest): AsyncGenerator<LlmResponse, void> {
    this.#transcript.record("model", { contents, config });
    const latest = contents.at(-1)?.parts?.[0];
    const answer = latest?.functionResponse?.response;
    const part = answer
      ? { text: String(answer.result ?? answer.error) }
      : { functionCall: { name: "incident", args: { request: latest?.text } } };
    yield { content: { role: "model", parts: [part] } };
  }

  connect(): Promise<BaseLlmConnection> {
    return Promise.reject(new Error("the scripted model has no live mode"));
  }
}
