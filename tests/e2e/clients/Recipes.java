import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.atomic.AtomicValue;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.locks.InterProcessSemaphoreV2;
import org.apache.curator.framework.recipes.locks.Lease;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.framework.state.SessionConnectionStateErrorPolicy;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceCache;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.zookeeper.CreateMode;

/**
 * Runs Curator's recipes side by side, round after round, until the node /stop exists. Each round
 * checks its recipe's promise and prints "round NAME"; a broken promise ends the program.
 */
public final class Recipes {
    private static final int CLIENTS = 3;
    private static final List<CuratorFramework> clients = new ArrayList<>();
    private static final ExecutorService threads = Executors.newCachedThreadPool();
    private static final AtomicInteger interruptions = new AtomicInteger();

    private interface Round {
        void run(String path) throws Exception;
    }

    private interface Work {
        void run(CuratorFramework client) throws Exception;
    }

    /** Counts those inside a guarded section, and fails if they are too many. */
    private static final class Room {
        private final AtomicInteger inside = new AtomicInteger();

        void visit(int capacity) throws InterruptedException {
            require(inside.incrementAndGet() <= capacity, "too many holders");
            Thread.sleep(10);
            inside.decrementAndGet();
        }
    }

    private static void fail(Throwable cause) {
        cause.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    private static void require(boolean promise, String complaint) {
        if (!promise) {
            fail(new AssertionError(complaint));
        }
    }

    private static void await(Callable<Boolean> condition, String what) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(80);
        while (!condition.call()) {
            require(System.nanoTime() < deadline, "waited in vain for " + what);
            Thread.sleep(10);
        }
    }

    private static void onEachClient(Work work) throws Exception {
        List<Future<?>> running = new ArrayList<>();
        for (CuratorFramework client : clients) {
            running.add(threads.submit(() -> {
                work.run(client);
                return null;
            }));
        }
        for (Future<?> one : running) {
            one.get();
        }
    }

    private static void mutex(String path) throws Exception {
        Room room = new Room();
        onEachClient(client -> {
            InterProcessLock lock = new InterProcessMutex(client, path);
            lock.acquire();
            room.visit(1);
            lock.release();
        });
    }

    private static void readWriteLock(String path) throws Exception {
        CountDownLatch together = new CountDownLatch(CLIENTS);
        AtomicInteger reading = new AtomicInteger();
        Room room = new Room();
        onEachClient(client -> {
            InterProcessReadWriteLock lock = new InterProcessReadWriteLock(client, path);
            lock.readLock().acquire();
            reading.incrementAndGet();
            together.countDown();
            require(together.await(80, TimeUnit.SECONDS), "readers shut each other out");
            reading.decrementAndGet();
            lock.readLock().release();
            lock.writeLock().acquire();
            require(reading.get() == 0, "a writer among readers");
            room.visit(1);
            lock.writeLock().release();
        });
    }

    private static void semaphore(String path) throws Exception {
        Room room = new Room();
        onEachClient(client -> {
            Lease lease = new InterProcessSemaphoreV2(client, path, 2).acquire();
            room.visit(2);
            lease.close();
        });
    }

    private static void leaderLatch(String path) throws Exception {
        Room room = new Room();
        onEachClient(client -> {
            try (LeaderLatch latch = new LeaderLatch(client, path)) {
                latch.start();
                require(latch.await(80, TimeUnit.SECONDS), "leadership never came");
                room.visit(1);
            }
        });
    }

    private static void leaderSelector(String path) throws Exception {
        Room room = new Room();
        onEachClient(client -> {
            CountDownLatch led = new CountDownLatch(1);
            LeaderSelector selector = new LeaderSelector(client, path,
                new LeaderSelectorListenerAdapter() {
                    @Override
                    public void takeLeadership(CuratorFramework unused) throws Exception {
                        room.visit(1);
                        led.countDown();
                    }
                });
            selector.start();
            require(led.await(80, TimeUnit.SECONDS), "leadership never came");
            await(() -> !selector.hasLeadership(), "leadership to pass");
            selector.close();
        });
    }

    private static void barrier(String path) throws Exception {
        new DistributedBarrier(clients.get(0), path).setBarrier();
        CountDownLatch lifting = new CountDownLatch(1);
        onEachClient(client -> {
            DistributedBarrier barrier = new DistributedBarrier(client, path);
            if (client == clients.get(0)) {
                Thread.sleep(50);
                lifting.countDown();
                barrier.removeBarrier();
            } else {
                catchUp(client);
                barrier.waitOnBarrier();
                require(lifting.getCount() == 0, "passed a closed barrier");
            }
        });
    }

    /** A write is answered only once the client's member has applied all that came before it. */
    private static void catchUp(CuratorFramework client) throws Exception {
        client.setData().forPath("/", new byte[0]);
    }

    private static void counter(String path) throws Exception {
        int interruptionsBefore = interruptions.get();
        Set<Long> values = ConcurrentHashMap.newKeySet();
        onEachClient(client -> {
            DistributedAtomicLong counter =
                new DistributedAtomicLong(client, path, new RetryForever(5));
            for (int i = 0; i < 3; i++) {
                AtomicValue<Long> step = counter.increment();
                require(step.succeeded() && values.add(step.postValue()), "a value came twice");
            }
        });
        // An increment whose reply was lost is made again, which skips a value.
        require(Collections.max(values) == 3 * CLIENTS || interruptions.get() > interruptionsBefore,
            "the counter skipped a value");
    }

    private static void sequentialIds(String path) throws Exception {
        Set<String> ids = ConcurrentHashMap.newKeySet();
        onEachClient(client -> {
            String last = "";
            for (int i = 0; i < 3; i++) {
                String id = client.create().creatingParentsIfNeeded()
                    .withMode(CreateMode.PERSISTENT_SEQUENTIAL).forPath(path + "/id-");
                require(ids.add(id) && id.compareTo(last) > 0, "ids repeat or go back");
                last = id;
            }
        });
    }

    private static void configuration(String path) throws Exception {
        String key = path + "/app/limit";
        try (CuratorCache cache = CuratorCache.build(clients.get(1), path)) {
            cache.listenable().addListener((type, old, now) -> require(old == null || now == null
                || old.getStat().getMzxid() <= now.getStat().getMzxid(), "the cache went back"));
            cache.start();
            for (int i = 0; i < 3; i++) {
                String value = "value " + i;
                clients.get(0).create().orSetData().creatingParentsIfNeeded()
                    .forPath(key, value.getBytes());
                await(() -> cache.get(key).map(node -> new String(node.getData())).orElse("")
                    .equals(value), "the cache to show " + value);
            }
        }
    }

    private static ServiceDiscovery<Void> discoveryOn(int client, String path) throws Exception {
        ServiceDiscovery<Void> discovery = ServiceDiscoveryBuilder.builder(Void.class)
            .client(clients.get(client)).basePath(path).build();
        discovery.start();
        return discovery;
    }

    private static void awaitPorts(ServiceCache<Void> cache, Set<Integer> ports) throws Exception {
        await(() -> {
            Set<Integer> found = new HashSet<>();
            cache.getInstances().forEach(instance -> found.add(instance.getPort()));
            return found.equals(ports);
        }, "the instances " + ports);
    }

    private static void discovery(String path) throws Exception {
        try (ServiceDiscovery<Void> provider = discoveryOn(0, path);
             ServiceDiscovery<Void> consumer = discoveryOn(2, path);
             ServiceCache<Void> cache = consumer.serviceCacheBuilder().name("api").build()) {
            cache.start();
            List<ServiceInstance<Void>> instances = new ArrayList<>();
            for (int port = 1; port <= 2; port++) {
                instances.add(ServiceInstance.<Void>builder().name("api").address("127.0.0.1")
                    .port(port).build());
                provider.registerService(instances.get(port - 1));
            }
            awaitPorts(cache, Set.of(1, 2));
            provider.unregisterService(instances.get(0));
            awaitPorts(cache, Set.of(2));
        }
    }

    private static Future<?> repeat(String name, Round round) {
        return threads.submit(() -> {
            try {
                for (int i = 0; clients.get(0).checkExists().forPath("/stop") == null; i++) {
                    round.run("/" + name + "-" + i);
                    System.out.println("round " + name);
                }
            } catch (Exception cause) {
                fail(cause);
            }
        });
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < CLIENTS; i++) {
            CuratorFramework client = CuratorFrameworkFactory.builder().connectString(arguments[0])
                .sessionTimeoutMs(100_000).connectionTimeoutMs(60_000)
                .retryPolicy(new RetryForever(50))
                .connectionStateErrorPolicy(new SessionConnectionStateErrorPolicy()).build();
            client.getConnectionStateListenable().addListener((unused, state) -> {
                require(state != ConnectionState.LOST, "a session was lost");
                if (state == ConnectionState.SUSPENDED) {
                    interruptions.incrementAndGet();
                }
            });
            client.start();
            clients.add(client);
        }
        List<Future<?>> recipes = List.of(
            repeat("mutex", Recipes::mutex),
            repeat("read-write-lock", Recipes::readWriteLock),
            repeat("semaphore", Recipes::semaphore),
            repeat("leader-latch", Recipes::leaderLatch),
            repeat("leader-selector", Recipes::leaderSelector),
            repeat("barrier", Recipes::barrier),
            repeat("counter", Recipes::counter),
            repeat("sequential-ids", Recipes::sequentialIds),
            repeat("configuration", Recipes::configuration),
            repeat("discovery", Recipes::discovery));
        for (Future<?> recipe : recipes) {
            recipe.get();
        }
        System.out.println("interruptions " + interruptions.get());
        System.exit(0);
    }
}
