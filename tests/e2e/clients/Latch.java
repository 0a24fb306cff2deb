import java.util.concurrent.CountDownLatch;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Runs two LeaderLatches with Curator's defaults: a holder on the first address and a rival on the
 * second. Prints every change of their connection state and leadership. Both keep setting /writes
 * until /release exists; the holder then gives way.
 */
public final class Latch {
    private static CuratorFramework connect(String name, String address) throws Exception {
        CuratorFramework client =
                CuratorFrameworkFactory.newClient(address, new ExponentialBackoffRetry(1000, 3));
        CountDownLatch connected = new CountDownLatch(1);
        client.getConnectionStateListenable().addListener((ignored, state) -> {
            System.out.println(name + " " + state);
            connected.countDown();
        });
        client.start();
        connected.await();
        return client;
    }

    private static LeaderLatch compete(String name, CuratorFramework client) throws Exception {
        LeaderLatch latch = new LeaderLatch(client, "/latch", name);
        latch.addListener(new LeaderLatchListener() {
            @Override
            public void isLeader() {
                System.out.println(name + " leads");
            }

            @Override
            public void notLeader() {
                System.out.println(name + " does not lead");
            }
        });
        latch.start();
        return latch;
    }

    public static void main(String[] addresses) throws Exception {
        CuratorFramework holder = connect("holder", addresses[0]);
        CuratorFramework rival = connect("rival", addresses[1]);
        LeaderLatch held = compete("holder", holder);
        held.await();
        compete("rival", rival);
        while (holder.checkExists().forPath("/release") == null) {
            holder.setData().forPath("/writes");
            rival.setData().forPath("/writes");
        }
        held.close();
        Thread.currentThread().join();
    }
}
