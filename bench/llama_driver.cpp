// Runs a model with llama.cpp's library, for the llama benchmark and the tests in tests/clients/llama_cpp.
//
//   llama_driver generate MODEL THREADS DEVICE PROMPT COUNT LOGITS_FILE   prints the greedy continuation
//   llama_driver time MODEL THREADS PROMPT_LENGTH COUNT ROUNDS            prints "DEVICE TASK SECONDS TOKEN"
//   lines
//
// DEVICE is CANN0 or CPU. FLASH_ATTENTION=off in the environment takes llama.cpp's other path for attention.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "llama.h"

namespace {

using Tokens = std::vector<llama_token>;

void check(bool holds, const std::string& problem) {
  if (!holds) throw std::runtime_error(problem);
}

class Session {
 public:
  Session(const std::string& path, int threads, const std::string& device, int length) {
    const bool on_cpu = device == "CPU";
    ggml_backend_dev_t devices[] = {on_cpu ? nullptr : ggml_backend_dev_by_name(device.c_str()), nullptr};
    check(on_cpu || devices[0] != nullptr, "there is no device " + device);
    llama_model_params placement = llama_model_default_params();
    placement.devices = devices;
    placement.n_gpu_layers = on_cpu ? 0 : -1;
    model_ = llama_model_load_from_file(path.c_str(), placement);
    check(model_ != nullptr, "cannot load " + path);
    vocabulary_ = llama_model_get_vocab(model_);

    llama_context_params options = llama_context_default_params();
    options.n_ctx = length;
    options.n_threads = options.n_threads_batch = threads;
    const char* flash = std::getenv("FLASH_ATTENTION");
    if (flash != nullptr && flash == std::string("off"))
      options.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    context_ = llama_init_from_model(model_, options);
    check(context_ != nullptr, "cannot make a context");
    batch_ = llama_batch_ext_init(context_);
  }
  ~Session() {
    llama_batch_ext_free(batch_);
    llama_free(context_);
    llama_model_free(model_);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  Tokens tokens_of(const std::string& text) const {
    Tokens tokens(text.size() + 2);
    tokens.resize(
        llama_tokenize(vocabulary_, text.data(), text.size(), tokens.data(), tokens.size(), true, true));
    return tokens;
  }

  std::string text_of(llama_token token) const {
    std::string piece(256, '\0');
    piece.resize(llama_token_to_piece(vocabulary_, token, piece.data(), piece.size(), 0, true));
    return piece;
  }

  void forget() {
    llama_memory_clear(llama_get_memory(context_), false);
    position_ = 0;
  }

  // The logits of the token that follows.
  std::span<const float> feed(const Tokens& tokens) {
    llama_batch_ext_clear(batch_);
    for (const llama_token token : tokens) {
      llama_batch_ext_set_pos(batch_, llama_batch_ext_add_token(batch_, 0, token), &position_);
      ++position_;
    }
    llama_batch_ext_set_output_logits(batch_, tokens.size() - 1, true);
    check(llama_process(context_, LLAMA_PROCESS_TYPE_DECODE, batch_) == 0, "decoding failed");
    return {llama_get_logits_ith(context_, -1), static_cast<size_t>(llama_vocab_n_tokens(vocabulary_))};
  }

 private:
  llama_model* model_;
  const llama_vocab* vocabulary_;
  llama_context* context_;
  llama_batch_ext* batch_;
  llama_pos position_ = 0;
};

llama_token likeliest(std::span<const float> logits) {
  return std::ranges::max_element(logits) - logits.begin();
}

void generate(Session& session, const std::string& prompt, int count, const std::string& logits_path) {
  std::ofstream file(logits_path, std::ios::binary);
  Tokens next = session.tokens_of(prompt);
  for (int step = 0; step < count; ++step) {
    const std::span<const float> logits = session.feed(next);
    file.write(reinterpret_cast<const char*>(logits.data()), logits.size_bytes());
    next = {likeliest(logits)};
    std::cout << session.text_of(next[0]);
  }
  check(file.flush().good(), "cannot write " + logits_path);
}

// As llama-bench does, each task starts from an empty cache.
void time_task(Session& session, const std::string& label, const Tokens& text, size_t batch) {
  // The other side's threads spin for a while after their work.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  session.forget();
  std::span<const float> logits;
  const auto start = std::chrono::steady_clock::now();
  for (auto at = text.begin(); at != text.end(); at += batch) logits = session.feed({at, at + batch});
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::cout << label << ' ' << seconds.count() << ' ' << likeliest(logits) << std::endl;
}

// A sentence over and over, so that the next token is beyond doubt.
Tokens repeated_text(const Session& session, int length) {
  const Tokens sentence = session.tokens_of(" The path climbs through pines to a quiet lake.");
  Tokens text(length);
  for (int i = 0; i < length; ++i) text[i] = sentence[i % sentence.size()];
  return text;
}

void time_in_turns(const std::string& path, int threads, int prompt_length, int count, int rounds) {
  Session npu(path, threads, "CANN0", std::max(prompt_length, count));
  Session cpu(path, threads, "CPU", std::max(prompt_length, count));
  for (int round = 0; round < rounds; ++round) {
    time_task(npu, "CANN0 prompt", repeated_text(npu, prompt_length), prompt_length);
    time_task(cpu, "CPU prompt", repeated_text(cpu, prompt_length), prompt_length);
    time_task(npu, "CANN0 generation", repeated_text(npu, count), 1);
    time_task(cpu, "CPU generation", repeated_text(cpu, count), 1);
  }
}

void log_errors(ggml_log_level level, const char* text, void* /*data*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto number = [&](size_t index) { return std::stoi(arguments.at(index)); };
  llama_log_set(log_errors, nullptr);
  llama_backend_init();
  if (arguments.at(0) == "time") {
    time_in_turns(arguments.at(1), number(2), number(3), number(4), number(5));
  } else {
    Session session(arguments.at(1), number(2), arguments.at(3), 256);
    generate(session, arguments.at(4), number(5), arguments.at(6));
  }
} catch (const std::exception& error) {
  std::cerr << "llama_driver: " << error.what() << '\n';
  return 1;
}
