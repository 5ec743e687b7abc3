import { appendFileSync } from "node:fs";

import type { Task } from "@a2a-js/sdk";
import { InMemoryTaskStore } from "@a2a-js/sdk/server";
import { InMemorySessionService, type AppendEventRequest, type Event } from "@google/adk";

/** Writes down, for the story's test, all that the model reads and the agent keeps. */
export class Transcript {
  readonly sessions: InMemorySessionService = new RecordedSessions(this);
  readonly tasks: InMemoryTaskStore = new RecordedTasks(this);
  readonly #file: string | undefined;

  constructor(file: string | undefined) {
    this.#file = file;
  }

  record(kind: "model" | "history" | "task", data: unknown): void {
    if (this.#file) {
      appendFileSync(this.#file, `${JSON.stringify({ kind, data })}\n`);
    }
  }
}

class RecordedSessions extends InMemorySessionService {
  readonly #transcript: Transcript;

  constructor(transcript: Transcript) {
    super();
    this.#transcript = transcript;
  }

  override appendEvent(request: AppendEventRequest): Promise<Event> {
    this.#transcript.record("history", request.event);
    return super.appendEvent(request);
  }
}

class RecordedTasks extends InMemoryTaskStore {
  readonly #transcript: Transcript;

  constructor(transcript: Transcript) {
    super();
    this.#transcript = transcript;
  }

  override save(task: Task): Promise<void> {
    this.#transcript.record("task", task);
    return super.save(task);
  }
}
