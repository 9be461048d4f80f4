// Ranks pass messages round a ring. Each rank sends a different size, so that the ranks' records cannot be confused.
#include "ledger_writer.hpp"

#ifdef HAS_MPI
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <vector>

#include "stamp.hpp"

using namespace cpu;

constexpr int ROUNDS = 10, BYTES = 1'000'000;

int main(int count, char** arguments) {
    LedgerWriter ledger("mpi");
    MPI_Init(&count, &arguments);
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    std::vector<char> sent((rank + 1) * BYTES, rank), received((previous + 1) * BYTES);

    Stamp own, other;  // each message begins with a stamp

    auto send = [&] {
        own.time = now();
        std::memcpy(sent.data(), &own, sizeof own);
        MPI_Send(sent.data(), sent.size(), MPI_BYTE, next, 0, MPI_COMM_WORLD);
    };
    auto receive = [&] {
        MPI_Recv(received.data(), received.size(), MPI_BYTE, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        std::memcpy(&other, received.data(), sizeof other);
        waited_until(own.time_of(other));
    };
    for (int round = 0; round < ROUNDS && ranks > 1; ++round) {
        if (rank == 0) timed("MPI_Send", send, sent.size());
        timed("MPI_Recv", receive, received.size());
        if (rank != 0) timed("MPI_Send", send, sent.size());
        timed("MPI_Barrier", [] { MPI_Barrier(MPI_COMM_WORLD); });
    }
    region("alone", [&] { spin((rank + 1) * 5 * MILLISECOND); });

    int status = ledger.close(ranks > 1 && received.back() == static_cast<char>(previous));
    MPI_Finalize();
    return status;
}
#else
int main() { std::puts("Skipped: built without MPI; install its headers and compiler wrapper"); }
#endif
