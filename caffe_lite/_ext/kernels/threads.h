/* Threads, locks and sequentially consistent atomics, on POSIX and Windows. */
#ifndef CL_THREADS_H
#define CL_THREADS_H

#include "platform.h"

#ifdef _WIN32
#include <windows.h>

typedef SRWLOCK cl_mutex;
typedef CONDITION_VARIABLE cl_condition;
typedef DWORD cl_key;
#define CL_MUTEX_INIT SRWLOCK_INIT
#define CL_CONDITION_INIT CONDITION_VARIABLE_INIT
#define CL_THREAD_MAIN(name) static DWORD WINAPI name(void *argument)
CL_INLINE void cl_lock(cl_mutex *mutex) { AcquireSRWLockExclusive(mutex); }
CL_INLINE void cl_unlock(cl_mutex *mutex) { ReleaseSRWLockExclusive(mutex); }
CL_INLINE void cl_wait(cl_condition *on, cl_mutex *mutex) { SleepConditionVariableSRW(on, mutex, INFINITE, 0); }
CL_INLINE void cl_wake_all(cl_condition *on) { WakeAllConditionVariable(on); }
CL_INLINE void cl_yield(void) { SwitchToThread(); }
CL_INLINE void cl_make_key(cl_key *key, void (*destroy)(void *)) { *key = FlsAlloc(destroy); }
CL_INLINE void cl_set_key(cl_key key, void *value) { FlsSetValue(key, value); }
CL_INLINE void cl_after_fork(void (*in_child)(void)) { (void)in_child; }
CL_INLINE int cl_start_thread(LPTHREAD_START_ROUTINE entry, void *argument) {
    HANDLE thread = CreateThread(NULL, 0, entry, argument, 0, NULL);
    return thread && CloseHandle(thread);
}
#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>

typedef pthread_mutex_t cl_mutex;
typedef pthread_cond_t cl_condition;
typedef pthread_key_t cl_key;
#define CL_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define CL_CONDITION_INIT PTHREAD_COND_INITIALIZER
#define CL_THREAD_MAIN(name) static void *name(void *argument)
CL_INLINE void cl_lock(cl_mutex *mutex) { pthread_mutex_lock(mutex); }
CL_INLINE void cl_unlock(cl_mutex *mutex) { pthread_mutex_unlock(mutex); }
CL_INLINE void cl_wait(cl_condition *on, cl_mutex *mutex) { pthread_cond_wait(on, mutex); }
CL_INLINE void cl_wake_all(cl_condition *on) { pthread_cond_broadcast(on); }
CL_INLINE void cl_yield(void) { sched_yield(); }
CL_INLINE void cl_make_key(cl_key *key, void (*destroy)(void *)) { pthread_key_create(key, destroy); }
CL_INLINE void cl_set_key(cl_key key, void *value) { pthread_setspecific(key, value); }
CL_INLINE void cl_after_fork(void (*in_child)(void)) { pthread_atfork(NULL, NULL, in_child); }
CL_INLINE int cl_start_thread(void *(*entry)(void *), void *argument) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all); /* signals belong to the program's own threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int started = pthread_create(&thread, NULL, entry, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) pthread_detach(thread);
    return started;
}
#endif

typedef volatile int64_t cl_atomic;

#ifdef _MSC_VER
CL_INLINE int64_t cl_load(cl_atomic *at) { return ReadAcquire64(at); }
CL_INLINE void cl_store(cl_atomic *at, int64_t value) { InterlockedExchange64(at, value); }
CL_INLINE int64_t cl_fetch_add(cl_atomic *at, int64_t by) { return InterlockedExchangeAdd64(at, by); }
CL_INLINE int cl_swap_if(cl_atomic *at, int64_t old, int64_t value) {
    return InterlockedCompareExchange64(at, value, old) == old;
}
CL_INLINE void cl_pause(void) { YieldProcessor(); }
#else
CL_INLINE int64_t cl_load(cl_atomic *at) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); }
CL_INLINE void cl_store(cl_atomic *at, int64_t value) { __atomic_store_n(at, value, __ATOMIC_SEQ_CST); }
CL_INLINE int64_t cl_fetch_add(cl_atomic *at, int64_t by) { return __atomic_fetch_add(at, by, __ATOMIC_SEQ_CST); }
CL_INLINE int cl_swap_if(cl_atomic *at, int64_t old, int64_t value) {
    return __atomic_compare_exchange_n(at, &old, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}
CL_INLINE void cl_pause(void) {
#if defined(CL_X86)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}
#endif

#endif
