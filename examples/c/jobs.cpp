// A flight recorder keeps a queue's jobs, and is saved when one fails. usage: jobs FOLDER
#include <deque>
#include <iostream>
#include <stdexcept>
#include <string>
#include <tracemill/record.h>

TRACEMILL_SPAN(queued, (i32, job))
TRACEMILL_SPAN(run, (i32, job), (f64, load))
TRACEMILL_EVENT(failed, (str, reason))

struct Job {
	int id;
	tracemill::Span waiting;
};

static void run(const Job &job)
{
	TRACEMILL_SCOPE(trace_run(job.id, job.id / 4.0));
	if (job.id == 4)
		throw std::runtime_error("job " + std::to_string(job.id) + " has no input");
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		std::cerr << "usage: jobs FOLDER\n";
		return 2;
	}
	if (tracemill_start(TRACEMILL_FLIGHT_RECORDER, nullptr, 0, 1 << 20) != TRACEMILL_OK)
		return 1;
	std::deque<Job> queue;
	for (int id = 0; id < 5; id++)
		queue.push_back(Job{id, tracemill::Span(trace_queued(id))});
	try {
		for (Job &job : queue) {
			job.waiting.end();
			run(job);
		}
	} catch (const std::exception &error) {
		trace_failed(error.what());
		if (tracemill_snapshot(argv[1]) != TRACEMILL_OK) {
			std::cerr << tracemill_record_error() << '\n';
			return 1;
		}
	}
}
