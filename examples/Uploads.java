import java.nio.ByteBuffer;
import java.util.ArrayList;

// Keeps a direct buffer for every upload.
public class Uploads {
  static final ArrayList<ByteBuffer> pending = new ArrayList<>();

  static void receive() {
    pending.add(ByteBuffer.allocateDirect(256 * 1024));
  }

  public static void main(String[] arguments) {
    for (int upload = 0; upload < 400; upload++) receive();
  }
}
