// A stand-in libnvrtc.so.13, which hands its source to compiler.py. The Makefile defines COMPILER and its DIGEST.
#include <fcntl.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

struct _nvrtcProgram { std::string source, log, image; };

namespace {

std::string contents(const std::string& path) {
    std::ostringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

bool succeeds(const std::vector<std::string>& words, const std::string& log) {
    std::vector<char*> arguments;
    for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
    pid_t child;
    int status = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    return !status && waitpid(child, &status, 0) == child && !status;
}

nvrtcResult copied(char* target, const std::string& text, size_t nbytes) {
    return memcpy(target, text.c_str(), nbytes), NVRTC_SUCCESS;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult) { return "NVRTC_ERROR"; }
nvrtcResult nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = DIGEST, NVRTC_SUCCESS; }

// g++ has the headers that caffe_lite passes.
nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
    return *program = new _nvrtcProgram{source, "", ""}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
    std::vector<std::string> words(options, options + count);
    for (const std::string& word : words) {
        int architecture;
        if (sscanf(word.c_str(), "--gpu-architecture=sm_%d", &architecture) == 1 && architecture < 75) {
            program->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)\n";
            return NVRTC_ERROR_INVALID_OPTION;
        }
    }
    std::string folder = std::filesystem::temp_directory_path() / "nvrtcXXXXXX";
    if (!mkdtemp(folder.data())) return NVRTC_ERROR_INTERNAL_ERROR;
    std::ofstream(folder + "/source.cu") << program->source;
    words.insert(words.begin(), {COMPILER, folder + "/source.cu", "-o", folder + "/image"});
    bool compiled = succeeds(words, folder + "/log");
    program->log = contents(folder + "/log"), program->image = contents(folder + "/image");
    std::filesystem::remove_all(folder);
    return compiled ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t* size) { return *size = p->log.size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char* log) { return copied(log, p->log, p->log.size() + 1); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t* size) { return *size = p->image.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char* image) { return copied(image, p->image, p->image.size()); }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram* p) { return delete *p, *p = nullptr, NVRTC_SUCCESS; }
