import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.Provider;
import java.security.Security;
import java.security.Signature;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Scanner;

/** Signs on 64 threads, a round for each line that it reads. Takes a PKCS #8 file, or a module. */
public final class Signer {
    static PrivateKey load(String path) throws Exception {
        if (!path.endsWith(".so")) {
            byte[] der = Files.readAllBytes(Path.of(path));
            return KeyFactory.getInstance("RSA").generatePrivate(new PKCS8EncodedKeySpec(der));
        }
        Provider provider = Security.getProvider("SunPKCS11").configure("--name=b\nlibrary=" + path);
        Security.addProvider(provider);
        KeyStore store = KeyStore.getInstance("PKCS11", provider);
        store.load(null, null);
        return (PrivateKey) store.getKey("site", null);
    }

    static void sign(PrivateKey key, int count) {
        try {
            Signature signer = Signature.getInstance("SHA256withRSA");
            signer.initSign(key);
            for (int i = 0; i < count; i++) {
                signer.update((byte) i);
                signer.sign();
            }
        } catch (Exception failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        PrivateKey key = load(arguments[0]);
        for (Scanner input = new Scanner(System.in); input.hasNextInt();) {
            int count = input.nextInt();
            Thread[] threads = new Thread[64];
            for (int i = 0; i < threads.length; i++) {
                threads[i] = new Thread(() -> sign(key, count / threads.length));
                threads[i].start();
            }
            for (Thread thread : threads) {
                thread.join();
            }
            System.out.println("done");
        }
    }
}
