// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Exitless calls. While entries keep coming, a server thread holds its vCPU in
 * the monitor, for one tick at a time. Callers post their entries in its mailbox,
 * and nobody switches level. A caller that finds no server free, or is not served
 * soon, switches as usual.
 */
#include <linux/delay.h>
#include <linux/io.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sched/clock.h>

#include <asm/fpu/api.h>
#include <asm/fpu/types.h>

#include "exitless.h"
#include "monitor.h"
#include "vectors.h"

#define MAX_SERVERS	16

/* A server goes to sleep after this many ticks without an entry. */
#define IDLE_TICKS	4

/* How long a caller waits for its entry to be taken. That covers a server's turn in Linux. */
#define PICKUP_NS	(500 * NSEC_PER_USEC)

/* An entry ends at the server's tick. If it takes longer, the host is not running that vCPU. */
#define SPIN_NS		(8 * NSEC_PER_MSEC)

#define PASSED		(XFEATURE_MASK_FP | XFEATURE_MASK_SSE | XFEATURE_MASK_YMM)

/**
 * struct server - A thread that serves entries, and its mailbox
 * @thread:	the thread, or NULL; under the module's parameter lock
 * @mailbox:	a page, which stays until the module goes
 * @wake:	where the thread sleeps
 * @wanted:	whether it should be awake
 * @cpu:	where it is serving, or -1
 * @busy:	held by the one caller that may use @mailbox and @tickets
 * @tickets:	the last ticket
 */
struct server {
	struct task_struct *thread;
	struct nestedsgx_mailbox *mailbox;
	wait_queue_head_t wake;
	bool wanted;
	int cpu;
	unsigned long busy;
	u64 tickets;
} ____cacheline_aligned;

DEFINE_STATIC_KEY_FALSE(nsgx_exitless);
static struct server servers[MAX_SERVERS];
static unsigned int server_count;
static bool may_start;

static struct xregs_state *vectors_of(struct server *server)
{
	return (void *)server->mailbox + NESTEDSGX_MAILBOX_VECTORS;
}

/* Serves until the monitor's tick. Returns whether any entry came. */
static bool serve_one_tick(struct server *server)
{
	struct nestedsgx_serve request = {
		.head.size = sizeof(request),
		.mailbox = __pa(server->mailbox),
	};

	nsgx_count(monitor_calls);
	kernel_fpu_begin();
	WRITE_ONCE(server->cpu, smp_processor_id());
	scoped_guard(irq)
		nsgx_svsm_call(NESTEDSGX_CALL_SERVE, &request.head);
	kernel_fpu_end();
	return request.served;
}

static int serve(void *argument)
{
	struct server *server = argument;

	set_user_nice(current, MAX_NICE);
	while (!kthread_should_stop()) {
		wait_event_idle(server->wake, READ_ONCE(server->wanted) || kthread_should_stop());
		for (int idle = 0; idle < IDLE_TICKS && !kthread_should_stop(); idle++) {
			if (serve_one_tick(server))
				idle = -1;
			if (need_resched())
				WRITE_ONCE(server->cpu, -1);
			cond_resched();
			cond_resched_tasks_rcu_qs();
		}
		WRITE_ONCE(server->cpu, -1);
		WRITE_ONCE(server->wanted, false);
	}
	return 0;
}

/* One stray call is not worth a vCPU, so it takes two in the same jiffy to wake a server. */
static void call_for_help(struct server *server)
{
	static unsigned long last_call;
	unsigned long now = jiffies;

	if (READ_ONCE(last_call) != now) {
		WRITE_ONCE(last_call, now);
		return;
	}
	WRITE_ONCE(server->wanted, true);
	wake_up(&server->wake);
}

/* Returns a server that is at work on another CPU, with its mailbox claimed, or NULL. */
static struct server *claim_server(void)
{
	/* Pairs with the release in set_servers(). One CPU is always left to the callers. */
	unsigned int count = min(smp_load_acquire(&server_count), num_online_cpus() - 1);

	for (struct server *server = servers; server < servers + count; server++) {
		int cpu = READ_ONCE(server->cpu);

		if (!READ_ONCE(server->wanted)) {
			call_for_help(server);
			break;
		}
		if (cpu >= 0 && cpu != raw_smp_processor_id() &&
		    !test_and_set_bit_lock(0, &server->busy))
			return server;
	}
	return NULL;
}

/* Makes the registers the application's own, until unlock_user_vectors(). */
static void lock_user_vectors(void)
{
	fpregs_lock();
	nsgx_vectors_begin();
}

static void unlock_user_vectors(void)
{
	nsgx_vectors_end();
	fpregs_unlock();
}

static void post_vectors(struct server *server)
{
	lock_user_vectors();
	asm volatile("xsave64 (%0)" : : "r" (vectors_of(server)), "a" (PASSED), "d" (0) : "memory");
	unlock_user_vectors();
}

/* Gives the application what an exit leaves in its vector registers. */
static void take_vectors(struct server *server, u32 exit)
{
	static const struct {
		struct fxregs_state legacy;
		struct xstate_header header;
		struct ymmh_struct avx;
	} __aligned(64) initial = { .legacy.mxcsr = MXCSR_DEFAULT };
	const void *area = &initial;
	u32 components = PASSED;

	if (exit == NESTEDSGX_EXIT_EEXIT) {
		area = vectors_of(server);
		components &= server->mailbox->components;
	} else if (exit != NESTEDSGX_EXIT_INTERRUPT && exit != NESTEDSGX_EXIT_EXCEPTION) {
		return;
	}
	lock_user_vectors();
	asm volatile("xrstor64 (%0)" : : "r" (area), "a" (components), "d" (0) : "memory");
	unlock_user_vectors();
}

/* Returns false if the ticket was withdrawn before the server saw it. */
static bool await(struct nestedsgx_mailbox *mailbox, u64 ticket)
{
	u64 start = local_clock();

	/* Pairs with the monitor's last store for the ticket. */
	while (smp_load_acquire(&mailbox->answered) != ticket) {
		s64 waited = local_clock() - start;

		if (waited > PICKUP_NS && READ_ONCE(mailbox->taken) != ticket) {
			/* Pairs with the monitor's fence between taking a ticket and reading it again. */
			smp_store_mb(mailbox->posted, 0);
			if (READ_ONCE(mailbox->taken) != ticket)
				return false;
		}
		if (waited > SPIN_NS)
			usleep_range(1000, 2000);
		cpu_relax();
	}
	return true;
}

/**
 * nsgx_exitless_enter() - Have a server make one round trip into the enclave
 * @request:	the block of ENTER, with the TCS looked up
 *
 * Context: May sleep.
 * Return: true if @request holds the monitor's answer, or false if nothing has happened.
 */
bool nsgx_exitless_enter(struct nestedsgx_enter *request)
{
	struct server *server = claim_server();
	struct nestedsgx_mailbox *mailbox;
	bool served = false;

	if (server) {
		mailbox = server->mailbox;
		mailbox->enter = *request;
		/* It stays so if the ticket is withdrawn just as it is taken. */
		mailbox->enter.head.status = NESTEDSGX_STATUS_UNFINISHED;
		post_vectors(server);
		/* Publishes the entry to the monitor. */
		smp_store_release(&mailbox->posted, ++server->tickets);

		served = await(mailbox, server->tickets) &&
			 mailbox->enter.head.status != NESTEDSGX_STATUS_UNFINISHED;
		if (served) {
			*request = mailbox->enter;
			take_vectors(server, request->outcome.exit);
		}
		clear_bit_unlock(0, &server->busy);
	}
	if (served)
		nsgx_count(exitless_entries);
	else
		nsgx_count(exitless_fallbacks);
	return served;
}

static int start_server(struct server *server)
{
	struct task_struct *thread;

	if (!server->mailbox) {
		server->mailbox = (void *)get_zeroed_page(GFP_KERNEL);
		if (!server->mailbox)
			return -ENOMEM;
		init_waitqueue_head(&server->wake);
		server->cpu = -1;
	}
	thread = kthread_run(serve, server, "nestedsgx/%td", server - servers);
	if (IS_ERR(thread))
		return PTR_ERR(thread);
	server->thread = thread;
	return 0;
}

/* A caller that has chosen a server which then stops gives up on it in time. */
static int set_servers(unsigned int wanted)
{
	unsigned int count = 0;
	int err = 0;

	while (count < wanted && !err) {
		err = servers[count].thread ? 0 : start_server(&servers[count]);
		count += !err;
	}
	/* Publishes the mailboxes. */
	smp_store_release(&server_count, count);
	if (count)
		static_branch_enable(&nsgx_exitless);
	else
		static_branch_disable(&nsgx_exitless);

	for (; count < MAX_SERVERS && servers[count].thread; count++) {
		kthread_stop(servers[count].thread);
		servers[count].thread = NULL;
	}
	return err;
}

static unsigned int exitless;

static int set_parameter(const char *text, const struct kernel_param *parameter)
{
	int err = param_set_uint_minmax(text, parameter, 0, MAX_SERVERS);

	if (err || !may_start)
		return err;
	err = set_servers(exitless);
	exitless = server_count;
	return err;
}

static const struct kernel_param_ops parameter_ops = {
	.set = set_parameter,
	.get = param_get_uint,
};
module_param_cb(exitless, &parameter_ops, &exitless, 0644);
MODULE_PARM_DESC(exitless, "How many vCPUs may wait in the monitor to serve entries (0 to 16)");

int __init nsgx_exitless_init(void)
{
	int err;

	kernel_param_lock(THIS_MODULE);
	may_start = true;
	err = set_servers(exitless);
	kernel_param_unlock(THIS_MODULE);
	if (err)
		nsgx_exitless_exit();
	return err;
}

/* No entry is in progress. */
void nsgx_exitless_exit(void)
{
	kernel_param_lock(THIS_MODULE);
	may_start = false;
	set_servers(0);
	kernel_param_unlock(THIS_MODULE);
	for (int i = 0; i < MAX_SERVERS; i++)
		free_page((unsigned long)servers[i].mailbox);
}
