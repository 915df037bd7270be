type Texts = string | string[];

export interface Call {
  name: string;
  /** A text stands for arguments that are no JSON object. */
  args?: Record<string, unknown> | string;
  id?: string;
}

/** All that is given must hold for a request to get the answer. */
export interface When {
  /** In what is new at this step: the user's words, or a tool's result. */
  contains?: Texts;
  system?: Texts;
  model?: string;
  offers?: Texts;
  result_of?: Texts;
}

export interface Answer {
  text?: string;
  /** Structured output, as text or through a tool, whichever the client asks for. */
  json?: unknown;
  reasoning?: string;
  refusal?: string;
  tool_calls?: Call[];
  error?: { message?: string; type?: string; status?: number } | number | string;
  finish_reason?: "stop" | "length" | "tool_calls" | "content_filter" | "error" | "other";
  usage?: { input_tokens?: number; output_tokens?: number };
  times?: number;
  when?: When;
  /** Whether it is meant to call a tool that the request does not offer. */
  unoffered?: boolean;
}

export type Script = (Answer | string)[];

type Wanted = string | { name: string; args?: Record<string, unknown> };

export interface Expectation {
  tools?: Wanted[];
  order?: "exact" | "in_order" | "any";
  never?: Wanted[];
  max_steps?: number;
  max_tokens?: number;
  max_cost?: number;
  no_findings?: boolean;
}

/** What live calls were paid for. A replay has none. */
export interface Spent {
  calls: number;
  input_tokens: number | null;
  output_tokens: number | null;
  cost: number;
  unpriced_calls: number;
}

/** The options of pytest's marker, under the same names. The server checks them. */
export interface Options {
  /** Another file within the recordings folder. */
  path?: string;
  /** Whether other tests use the file that `path` names. */
  shared?: boolean;
  allow_unused?: boolean;
  block_network?: boolean;
  exact?: boolean;
  /** Whether the test is about an error, which may then replace a recorded answer. */
  expect_errors?: boolean;
  fault?: Texts;
  ignore_host?: Texts;
  ignore_params?: Texts;
  include_host?: Texts;
  keep_behaviour?: boolean;
  live_from?: number;
  live_tools?: boolean;
  max_cost?: number;
  max_steps?: number;
  portable?: boolean;
  repeat?: boolean;
  /** Answers for every model call, so that none is made or recorded. */
  script?: Script;
  speed?: number;
  timezone?: string;
  upstream?: Texts | Record<string, string>;
  volatile?: Texts;
  volatile_tools?: Texts;
}

/** A tool call, with the result that the application sent back. */
export interface ToolCall {
  name: string;
  args: Record<string, unknown> | null;
  result: string | null;
  is_error: boolean;
  [member: string]: any;
}

/** One user input, through the tool loop, to the final answer. */
export interface Run {
  input: string | null;
  text: string;
  tool_calls: ToolCall[];
  [member: string]: any;
}

/** The request that was really sent, and the answer that it got. */
export interface Exchange {
  request: Record<string, any> | null;
  response: Record<string, any> | null;
  model: string | null;
  [member: string]: any;
}

export interface ToolOptions {
  /** Its name in the recording. Default: the function's own. */
  name?: string;
  /** How many of its first arguments are stored and count. */
  arguments?: number;
  /** Your own classes of error that it throws, so that `instanceof` holds in a replay. */
  errors?: Function[];
}

export interface Recording {
  /** A gateway for this test alone: `url + "/openai/v1"` is a base URL. */
  readonly url: string;
  /** The variables to add to those of a child process. */
  readonly env: Record<string, string>;
  /** The recording file. */
  readonly path: string;
  exchanges(): Promise<Exchange[]>;
  runs(): Promise<Run[]>;
  toolCalls(): Promise<ToolCall[]>;
  spent(): Promise<Spent>;
  /** Fails unless the traffic so far is as described. */
  expect(expected: Expectation): Promise<void>;
  /** A twin of a function, which in a replay gives the recorded result and runs nothing. */
  tool<F extends (...args: any[]) => any>(original: F, options?: ToolOptions): F;
}

/** Wraps a test's function. It gets the recording, and then whatever the runner passes. */
export function recorded<Args extends unknown[]>(
  body: (recording: Recording, ...args: Args) => unknown,
): (...args: Args) => Promise<void>;
export function recorded<Args extends unknown[]>(
  options: Options,
  body: (recording: Recording, ...args: Args) => unknown,
): (...args: Args) => Promise<void>;

export {};
